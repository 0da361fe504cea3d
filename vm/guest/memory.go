package guest

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

// Files in RAM cannot be reclaimed. When they and the processes leave no room for the programs' code, the kernel
// drops each page of it to read the next. It takes that for progress, and so may never kill anything.

// memoryGuard kills the task's processes when the VM thrashes like that, and explains failures that come from a lack of memory or space.
type memoryGuard struct {
	hasDisk atomic.Bool
	killed  atomic.Bool
}

// watch never returns. This program is in the initramfs, so its own code stays in memory.
func (g *memoryGuard) watch() {
	awaitPressure := openPressure()
	for {
		awaitPressure()
		if keepsThrashing() {
			g.killed.Store(true)
			// Every process is killed. Most of the memory is in files, so killing only the largest would free little.
			_ = unix.Kill(-1, unix.SIGKILL)
		}
	}
}

// openPressure returns a function that waits for stalls on memory, so that an idle VM is never woken. If the kernel cannot
// report stalls, the function returns at once, and watch polls the counters instead.
func openPressure() (await func()) {
	fd, err := unix.Open("/proc/pressure/memory", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte("some 50000 1000000\x00")) // 50 ms in a second
	}
	if err != nil {
		return func() {}
	}
	return func() { _, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLPRI}}, -1) }
}

func keepsThrashing() bool {
	const seconds = 3
	before := readMemory()
	for range seconds {
		time.Sleep(time.Second)
		now := readMemory()
		if !now.thrashedSince(before) {
			return false
		}
		before = now
	}
	return true
}

// memoryCounters are the kernel's, with sizes in KiB.
type memoryCounters struct {
	cache       int64 // the part of memory that holds copies from the disks
	read        int64 // from the disks, since the boot
	majorFaults int64
	kills       int64
}

func readMemory() (c memoryCounters) {
	counters, _ := os.ReadFile("/proc/vmstat")
	for line := range strings.Lines(string(counters)) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, _ := strconv.ParseInt(text, 10, 64)
		switch name {
		case "nr_active_file", "nr_inactive_file":
			c.cache += value * int64(os.Getpagesize()>>10)
		case "pgpgin":
			c.read = value
		case "pgmajfault":
			c.majorFaults = value
		case "oom_kill":
			c.kills = value
		}
	}
	return c
}

// thrashedSince is false for a task that only streams files through a small cache, which takes no faults.
func (c memoryCounters) thrashedSince(before memoryCounters) bool {
	const tinyCache, manyFaults = 4 << 10, 5
	turnedOver := c.read-before.read > c.cache
	return c.cache < tinyCache && turnedOver && c.majorFaults-before.majorFaults >= manyFaults
}

// explain returns a lack of memory or space as the reason for a failure, since a program rarely can. If there is no such lack,
// it returns reason.
func (g *memoryGuard) explain(reason string) string {
	switch {
	case g.killed.Load() || readMemory().kills > 0:
		return channel.OutOfMemory
	case isFull("/") && g.hasDisk.Load():
		return "the VM's disk has no room left for files (raise disk:)"
	case isFull("/") || isFull("/dev/shm") || isFull("/dev"):
		return "the VM ran out of memory: it has no room left for files (raise memory:, or keep them on a disk:)"
	}
	return reason
}

func isFull(mountPoint string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(mountPoint, &stat) != nil {
		return false
	}
	noBlocks := stat.Blocks > 0 && stat.Bavail < 16
	noInodes := stat.Files > 0 && stat.Ffree == 0
	return noBlocks || noInodes
}
