package doctor

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Host checks what is the same for every user and process. It is apart from
// Node because the service is not allowed to ask about the clock.
func Host() []Finding {
	gicV2 := hasGICv2()
	state, err := unix.Adjtimex(new(unix.Timex))
	return []Finding{
		checkPages(os.Getpagesize(), gicV2),
		checkITS(runtime.GOARCH, readProc("sys/kernel/osrelease"), gicV2),
		checkClock(time.Now(), installed(), err == nil && state != unix.TIME_ERROR),
	}
}

func hasGICv2() bool {
	interrupts := readProc("interrupts")
	return strings.Contains(interrupts, " GIC") && !strings.Contains(interrupts, "GICv3")
}

// readProc and sysPath honour the variables that the sensors do. What cannot be read is empty.
func readProc(name string) string {
	return readText(filepath.Join(cmp.Or(os.Getenv("HOST_PROC"), "/proc"), name))
}

func sysPath(name ...string) string {
	return filepath.Join(cmp.Or(os.Getenv("HOST_SYS"), "/sys"), filepath.Join(name...))
}

func readText(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

func checkPages(size int, gicV2 bool) Finding {
	const usual = 4096
	switch {
	case size == usual:
		return found(OK, "pages-ok", "the host has pages of 4 KiB")
	case gicV2:
		return found(Note, "pages-large", "the host has pages of %d KiB: clones share less memory, and KVM may have to trap the guests' interrupts", size>>10).
			remedy("On a Pi 5, kernel=kernel8.img in /boot/firmware/config.txt selects 4 KiB pages.")
	}
	return found(Note, "pages-large", "the host has pages of %d KiB: clones share less memory", size>>10).
		remedy("If memory is short, boot a kernel with 4 KiB pages.")
}

// installed is a time that has surely passed.
func installed() time.Time {
	earliest := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	if self, err := os.Stat("/proc/self/exe"); err == nil && self.ModTime().After(earliest) {
		return self.ModTime()
	}
	return earliest
}

func checkClock(now, passed time.Time, synchronised bool) Finding {
	const remedy = "Run timedatectl set-ntp true. On a board that is often offline, fit a battery to its clock."
	date := now.UTC().Format("2006-01-02 15:04 UTC")
	switch {
	case synchronised:
		return found(OK, "clock-ok", "the clock is synchronised: %s", date)
	case passed.Sub(now) > 24*time.Hour:
		return found(Warning, "clock-wrong", "the clock says %s, before this hutch was built: TLS will fail, and audit records will be misdated", date).
			remedy(remedy)
	}
	return found(Note, "clock-unsynchronised", "the clock says %s, but no time service has confirmed it", date).remedy(remedy)
}
