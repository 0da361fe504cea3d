package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
)

const (
	// slowSync holds up every approval and checkpoint noticeably.
	slowSync = 100 * time.Millisecond
	// instantSync is less than flash takes to store a page.
	instantSync = 100 * time.Microsecond
	// roomNeeded is for a template and some checkpoints.
	roomNeeded = 1 << 30
)

func checkDisk(ctx context.Context, dir string) []Finding {
	var system unix.Statfs_t
	times, err := timeSyncs(ctx, dir)
	if err == nil {
		err = unix.Statfs(dir, &system)
	}
	if err != nil {
		return []Finding{found(Failure, "disk-unwritable", "cannot write in %s: %v", dir, err).
			remedy("Free some space, and check that the folder is the node's user's. A file system that has turned read-only shows in dmesg.")}
	}
	findings := []Finding{judgeSyncs(dir, times, system.Type == unix.TMPFS_MAGIC || system.Type == unix.RAMFS_MAGIC)}
	if free := system.Bavail * uint64(system.Bsize); free < roomNeeded && system.Blocks > 0 {
		findings = append(findings, found(Warning, "disk-full", "%s has %d MiB free", dir, free>>20).
			remedy("Run hutch prune, or move the state folder to a larger disk."))
	}
	return findings
}

// timeSyncs rewrites one page as the database does, for a few seconds at most, and returns the times in order.
func timeSyncs(ctx context.Context, dir string) (times []time.Duration, err error) {
	const most, timeout = 100, 3 * time.Second
	file, err := os.CreateTemp(dir, durable.TempPrefix)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	page := make([]byte, 4096)
	_, err = file.Write(page)
	if err := errors.Join(err, file.Sync(), os.Remove(file.Name())); err != nil {
		return nil, err
	}
	for start := time.Now(); len(times) == 0 || len(times) < most && time.Since(start) < timeout; {
		_, _ = rand.Read(page) // some file systems skip a write that changes nothing
		_, err := file.WriteAt(page, 0)
		began := time.Now()
		if err := errors.Join(err, unix.Fdatasync(int(file.Fd())), ctx.Err()); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	return times, nil
}

func judgeSyncs(dir string, sorted []time.Duration, inMemory bool) Finding {
	percentile := func(p int) time.Duration { return sorted[(len(sorted)*p+99)/100-1].Round(time.Microsecond) }
	median, worst := percentile(50), percentile(99)
	switch {
	case inMemory:
		return found(Warning, "disk-in-memory", "%s is in memory: a reboot loses the audit log, the secrets and the parked tasks", dir).
			remedy("Move the state folder to a disk.")
	case worst > slowSync:
		return found(Warning, "disk-slow", "fsync in %s takes %v, and %v at the 99th percentile: approvals and checkpoints wait for it", dir, median, worst).
			remedy("Move the state folder to an SSD or an A2 card, away from other heavy writers. Do not turn syncs off.")
	case median < instantSync:
		return found(Warning, "disk-too-fast",
			"fsync in %s takes %v, too little to be real: a power cut may lose audit records, or send a write twice", dir, median).
			remedy("Undo whatever ignores syncs: nobarrier, ZFS's sync=disabled, an overlay in RAM, or a VM's cache=unsafe. " +
				"A drive with power-loss protection can truly be this fast.")
	}
	return found(OK, "disk-ok", "fsync in %s takes %v, and %v at the 99th percentile", dir, median, worst)
}
