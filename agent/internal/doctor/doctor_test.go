package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/incus"
	"github.com/hutch/hutch/vm/qemu"
)

// expect compares findings with "level code" pairs, and wants a remedy with all but the good ones.
func expect(t *testing.T, what any, want string, findings ...Finding) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprint(f.Level, " ", f.Code))
		if (f.Remedy == "") != (f.Level == OK) || strings.Contains(f.Summary, "%!") {
			t.Errorf("%+v: %+v", what, f)
		}
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("%+v:\n got %s\nwant %s", what, strings.Join(got, ", "), want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheManualListsEveryCodeWithItsLevel(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/doctor.md")
	must(t, err)
	listed := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z]+-[a-z0-9-]+)` \\| ([a-z ]+) \\|").FindAllStringSubmatch(string(manual), -1) {
		listed[row[1]] = row[2]
	}
	files, _ := filepath.Glob("*.go")
	used := map[string]bool{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, call := range regexp.MustCompile(`found\((\w+), "([^"]+)"`).FindAllStringSubmatch(string(source), -1) {
			level, code := strings.Replace(strings.ToLower(call[1]), "level", "warning or failure", 1), call[2]
			used[code] = true
			if listed[code] != level {
				t.Errorf("%s is %s, and the manual says %q", code, level, listed[code])
			}
		}
	}
	if len(used) != len(listed) || len(used) == 0 {
		t.Errorf("the manual lists %d codes, and the source has %d", len(listed), len(used))
	}
}

func TestIncusFindingsNameWhatItCannotDo(t *testing.T) {
	fault := errors.New("fault")
	const limits = ", note incus-departs, note incus-no-throttle"
	for want, e := range map[string]incus.Examination{
		"failure incus-unusable":                           {Daemon: fault},
		"failure guest-missing":                            {Guest: fault},
		"ok incus-ok, failure incus-no-boot":               {Boot: fault},
		"ok incus-ok, warning incus-no-snapshots" + limits: {Restore: fault},
		"ok incus-ok, ok kvm-ok, ok restore-ok" + limits:   {},
	} {
		expect(t, e, want, checkIncus(e)...)
	}
}

func TestVMFindingsStopAtTheRootCause(t *testing.T) {
	fault := errors.New("fault")
	const tools = "ok qemu-ok, ok guest-stock, ok jail-ok, "
	for want, e := range map[string]qemu.Examination{
		"failure qemu-unusable":                                {QEMU: fault},
		"failure guest-missing":                                {Guest: fault},
		"ok qemu-ok, ok guest-small, failure jail-unavailable": {SmallKernel: true, Confinement: fault},

		tools + "ok kvm-ok, ok restore-ok":                  {Accel: vm.KVM},
		tools + "warning kvm-off, ok restore-ok":            {Accel: vm.Emulated},
		tools + "warning kvm-missing, ok restore-ok":        {Accel: vm.Emulated, KVM: fs.ErrNotExist},
		tools + "warning kvm-broken, ok restore-ok":         {Accel: vm.Emulated, KVM: fault},
		tools + "failure kvm-untested":                      {Probe: fault},
		tools + "failure kvm-denied":                        {KVM: fs.ErrPermission},
		tools + "ok kvm-ok, failure restore-no-boot":        {Accel: vm.KVM, Boot: fault},
		tools + "ok kvm-ok, warning restore-broken":         {Accel: vm.KVM, Restore: fault},
		tools + "ok kvm-ok, warning restore-no-checkpoints": {Accel: vm.KVM, Save: fault},
	} {
		e.Version = "7.2"
		expect(t, e, want, checkVMs(e)...)
	}
}

func TestHostKernelsInTheRangeOfTheITSEscape(t *testing.T) {
	for want, releases := range map[string][]string{
		"warning cve-in-range": {
			"6.10.0", "6.11.11", "6.12.92+deb13-arm64", "6.14.0-1010-raspi", "6.18.34", "6.19", "7.0.11", "7.1.0-rc6", "5.14.0-570.el9.aarch64",
		},
		"ok cve-clear": {
			"4.9.337-tegra", "5.14.21", "5.15.148-tegra", "6.1.0-40-arm64", "6.6.51+rpt-rpi-v8", "6.9.12", "6.12.93", "6.12.122+deb13-arm64",
			"6.18.35", "7.0.12", "7.1.0-rc7", "7.1.0", "7.2.0-rc1", "10.0.0",
		},
		"note cve-unknown": {"", "custom"},
	} {
		for _, release := range releases {
			expect(t, release, want, checkITS("arm64", release, false))
		}
	}
	expect(t, "a PC", "ok cve-clear", checkITS("amd64", "6.12.0", false))
	pi := checkITS("arm64", "6.12.47+rpt-rpi-2712", true)
	expect(t, "a Pi 5", "note cve-no-its", pi)
	for _, f := range []Finding{pi, checkITS("arm64", "6.12.47", false)} {
		if !strings.Contains(f.Summary, "hutch's guests get no ITS") {
			t.Errorf("%+v", f)
		}
	}
}

func TestPagesAndClock(t *testing.T) {
	expect(t, "pages", "ok pages-ok, note pages-large, note pages-large", checkPages(4096, true), checkPages(16384, true), checkPages(65536, false))
	built := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	expect(t, "no battery", "warning clock-wrong", checkClock(time.Unix(30, 0), built, false))
	expect(t, "offline", "note clock-unsynchronised", checkClock(built.Add(-time.Hour), built, false))
	expect(t, "a file from the future", "ok clock-ok", checkClock(built.AddDate(-1, 0, 0), built, true))
}

func TestSyncsCanBeTooSlowOrTooFast(t *testing.T) {
	hundred := func(usual time.Duration, slowest ...time.Duration) []time.Duration {
		return append(slices.Repeat([]time.Duration{usual}, 100-len(slowest)), slowest...)
	}
	for name, row := range map[string]struct {
		times []time.Duration
		want  string
	}{
		"an SSD":        {hundred(800 * time.Microsecond), "ok disk-ok"},
		"one stall":     {hundred(5*time.Millisecond, time.Second), "ok disk-ok"},
		"a worn card":   {hundred(5*time.Millisecond, time.Second, time.Second), "warning disk-slow"},
		"one long sync": {[]time.Duration{4 * time.Second}, "warning disk-slow"},
		"sync=disabled": {hundred(15*time.Microsecond, 9*time.Millisecond), "warning disk-too-fast"},
	} {
		expect(t, name, row.want, judgeSyncs("/state", row.times, false))
	}
}

func TestRealDisks(t *testing.T) {
	memory, err := os.MkdirTemp("/dev/shm", "hutch")
	must(t, err)
	defer os.RemoveAll(memory)
	expect(t, memory, "warning disk-in-memory", checkDisk(t.Context(), memory)[0])
	if left, _ := os.ReadDir(memory); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	expect(t, "no folder", "failure disk-unwritable", checkDisk(t.Context(), memory+"/missing")...)
}
