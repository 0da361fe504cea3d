package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/notify"
)

const (
	// maxSpots and maxWriters bound what one source may hold. One with more folders is polled.
	maxSpots, maxWriters = 1024, 1024
	// writerTimeout is how long a file that was written, and not closed, counts as open. Not every change is followed by a close.
	writerTimeout = time.Minute
	// pollEvery is for what the kernel cannot tell of. Each look maps pages of the program, so the rest gets one only every recheckEvery.
	pollEvery, recheckEvery = 2 * time.Second, 10 * time.Minute
	// leastPause lets the events of a busy folder gather.
	leastPause = 20 * time.Millisecond
)

// notifier hears from the kernel of changes in some folders. Unlike fsnotify it learns when a writer
// closes a file, which for another user's file is the only sign that it is whole. It is for one goroutine.
type notifier struct {
	events  *os.File // nil if the kernel has no inotify to spare
	fd      int
	spots   map[int32][]spot     // by watch descriptor
	writers map[string]time.Time // the last write to each file that is open
	stirred bool                 // something may have changed; its reader clears it
	deaf    bool                 // a change may come unheard
}

func newNotifier() *notifier {
	n := &notifier{writers: map[string]time.Time{}}
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		n.fd, n.events = fd, os.NewFile(uintptr(fd), "inotify")
	}
	return n
}

func (n *notifier) close() { _ = n.events.Close() }

// watch follows this route and no other. A new one counts as a change, since one may have come while it was being found.
func (n *notifier) watch(r route) {
	if n.deaf = n.events == nil || len(r.spots) > maxSpots; n.deaf {
		r.spots = nil
	}
	watched := map[int32][]spot{}
	for _, s := range r.spots {
		id, err := unix.InotifyAddWatch(n.fd, s.path, s.events|unix.IN_MOVE_SELF|unix.IN_MASK_ADD)
		if err == nil {
			watched[int32(id)] = append(watched[int32(id)], s)
		}
		if s.events&unix.IN_CREATE != 0 { // the others only lead there
			n.deaf = n.deaf || err != nil || onServer(s.path)
		}
	}
	for id := range n.spots {
		if watched[id] == nil {
			_, _ = unix.InotifyRmWatch(n.fd, uint32(id)) // it has gone with its folder, if that was removed
		}
	}
	n.stirred = n.stirred || !maps.EqualFunc(watched, n.spots, slices.Equal)
	n.spots = watched
}

// raiseAtMounts works until ctx ends. inotify says nothing when a disk is mounted over a folder.
func raiseAtMounts(ctx context.Context, mounted *notify.Signal) {
	table, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { table.Close() })
	if raw, err := table.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool { // it is called again at each change of the table
			mounted.Raise()
			return false
		})
	}
}

// onServer reports whether others may write to the folder without this kernel's knowing.
func onServer(folder string) bool {
	var mount unix.Statfs_t
	_ = unix.Statfs(folder, &mount)
	return isRemote(mount) || uint32(mount.Type) == unix.FUSE_SUPER_MAGIC || uint32(mount.Type) == unix.V9FS_MAGIC
}

// wait returns once something may have changed, or wake is closed. With hurry it does so at least every pollEvery.
func (n *notifier) wait(ctx context.Context, wake <-chan struct{}, hurry bool) {
	if n.stirred {
		return
	}
	timeout := recheckEvery
	if hurry {
		timeout = pollEvery
	}
	heard := make(chan struct{})
	if raw, err := n.events.SyscallConn(); err == nil {
		_ = n.events.SetReadDeadline(time.Time{})
		go func() {
			defer close(heard)
			_ = raw.Read(func(uintptr) bool { // it fails only by the deadline
				if !n.drain() {
					time.Sleep(leastPause) // other files in the folder may be written without a break
				}
				return n.stirred
			})
		}()
		defer func() {
			_ = n.events.SetReadDeadline(time.Unix(1, 0))
			<-heard
		}()
	}
	select {
	case <-heard:
	case <-wake:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
}

// drain takes in what the kernel has queued, and reports whether there may be a change.
func (n *notifier) drain() bool {
	const mostReads = 256 // a busy folder must not hold its reader for ever
	var buffer [4096]byte
	for reads := 0; n.events != nil; reads++ {
		size, _ := unix.Read(n.fd, buffer[:])
		for events := buffer[:max(size, 0)]; len(events) >= unix.SizeofInotifyEvent; {
			id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			n.note(id, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")), mask)
			events = events[end:]
		}
		if n.stirred = n.stirred || reads == mostReads; size <= 0 || reads == mostReads {
			break
		}
	}
	return n.stirred
}

// note takes in an event. One without a name is of the spot itself.
func (n *notifier) note(id int32, name string, mask uint32) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		n.stirred = true
		clear(n.writers)
	}
	for _, s := range n.spots[id] {
		if fits, _ := filepath.Match(s.names, name); fits || name == "" {
			n.stirred = true
			n.noteWriter(filepath.Join(s.path, name), mask)
		}
	}
}

func (n *notifier) noteWriter(path string, mask uint32) {
	switch {
	case len(n.writers) >= maxWriters:
		clear(n.writers)
	case mask&unix.IN_MODIFY != 0:
		n.writers[path] = time.Now()
	case mask&(unix.IN_CLOSE_WRITE|unix.IN_DELETE|unix.IN_MOVE) != 0:
		delete(n.writers, path)
	}
}

// beingWritten reports whether a program has lately written to the file, and has not closed it.
func (n *notifier) beingWritten(path string) bool {
	n.drain()
	written, open := n.writers[filepath.Clean(path)]
	return open && time.Since(written) < writerTimeout
}
