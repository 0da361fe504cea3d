package store

import (
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// ReleasePages takes what has been read out of the process's memory; the kernel's cache keeps it.
// The mapping is read-only, and the transaction keeps it in place. Open has made it at least tx.Size long.
func ReleasePages(tx *bolt.Tx) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
}

var lookups atomic.Uint32

// LimitMappedPages is called for each lookup by a random id, and now and then releases the pages. The kernel maps
// the neighbours of each page too, so a long listing would else hold most of a large file.
func LimitMappedPages(tx *bolt.Tx) {
	const every = 64
	if !tx.Writable() && lookups.Add(1)%every == 0 {
		ReleasePages(tx)
	}
}
