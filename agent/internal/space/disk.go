// Package space shares out a node's disk, so that neither a task nor the node itself fills it.
package space

import (
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is the budget for all that is in one folder. It asks the file system how much is free, so whatever is stored
// counts, even by other programs. It is safe for concurrent use.
type Disk struct {
	Dir string
	// Limit bounds the folder further, unless it returns 0.
	Limit func() int64

	mu       sync.Mutex
	used     int64 // as last measured, and what has been claimed since
	measured time.Time
	took     time.Duration // by that measurement
}

// margin is what the budget leaves free, for the rest of the system and for what is written before it is claimed.
func margin(size int64) int64 { return min(max(size/20, 16<<20), 256<<20) }

func (d *Disk) fileSystem() (size, available int64) {
	var stat unix.Statfs_t
	if unix.Statfs(d.Dir, &stat) != nil {
		return 0, 0
	}
	if stat.Blocks == 0 { // ramfs does not tell
		const unknown = 1 << 40
		return unknown, unknown
	}
	return int64(stat.Blocks) * stat.Bsize, int64(stat.Bavail) * stat.Bsize
}

// Size is the most that the folder could hold, if nothing else were on its file system.
func (d *Disk) Size() int64 {
	size, _ := d.fileSystem()
	if limit := d.Limit(); limit > 0 {
		return min(limit, size)
	}
	return size
}

// Free is what is left of the budget. It is negative if that is overdrawn.
func (d *Disk) Free() int64 {
	const trusted = time.Minute
	size, available := d.fileSystem()
	free, limit := available-margin(size), d.Limit()
	if limit == 0 {
		return free
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > trusted {
		began := time.Now()
		d.used = Allocated(d.Dir)
		d.measured, d.took = time.Now(), time.Since(began)
	}
	return min(free, limit-d.used)
}

// Low reports whether the owner should hear that room is running out.
func (d *Disk) Low() bool { return d.Free() < min(margin(d.Size()), d.Size()/8) }

// Take implements Pool.
func (d *Disk) Take(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used += bytes
}

// Remeasure implements Pool.
func (d *Disk) Remeasure() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.measured = time.Time{}
}

// Recheck is Remeasure for a caller that may come in a loop. It keeps the measuring to a tenth of the time.
func (d *Disk) Recheck() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.measured) > 9*d.took {
		d.measured = time.Time{}
	}
}

// Allocated is the space that folders take on the disk. A file with several names counts once.
func Allocated(dirs ...string) (total int64) {
	linked := map[uint64]bool{}
	walk(dirs, func(stat *syscall.Stat_t) {
		if stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Nlink > 1 {
			if linked[stat.Ino] {
				return
			}
			linked[stat.Ino] = true
		}
		total += stat.Blocks * 512
	})
	return total
}

// Own adds up the lengths of the files that removing the folders would free.
func Own(dirs ...string) (total int64) {
	walk(dirs, func(stat *syscall.Stat_t) {
		if stat.Mode&syscall.S_IFMT == syscall.S_IFREG && stat.Nlink == 1 {
			total += stat.Size
		}
	})
	return total
}

// Shared adds up the lengths of files, each divided among its names.
func Shared(dirs ...string) (total int64) {
	walk(dirs, func(stat *syscall.Stat_t) {
		if stat.Mode&syscall.S_IFMT == syscall.S_IFREG {
			total += stat.Size / int64(max(stat.Nlink, 1))
		}
	})
	return total
}

func walk(dirs []string, visit func(*syscall.Stat_t)) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			var stat syscall.Stat_t
			if syscall.Lstat(path, &stat) == nil {
				visit(&stat)
			}
			return nil
		})
	}
}
