package source

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxFolders and maxWriters bound what one source may hold. Further folders are polled.
	maxFolders, maxWriters = 1024, 1024
	// writerTimeout is how long a file that was written, and not closed, counts as open. Not every change is followed by a close.
	writerTimeout = time.Minute
)

// notifier hears from the kernel of changes in some folders. Unlike fsnotify it learns when a writer
// closes a file, which for another user's file is the only sign that it is whole. It is for one goroutine.
type notifier struct {
	events  *os.File // nil if the kernel has no inotify to spare
	fd      int
	folders map[int32]string     // by watch descriptor
	writers map[string]time.Time // the last write to each file that is open
	stirred bool                 // something may have changed; its reader clears it
}

func newNotifier() *notifier {
	n := &notifier{writers: map[string]time.Time{}, stirred: true}
	if fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK); err == nil {
		n.fd, n.events = fd, os.NewFile(uintptr(fd), "inotify")
	}
	return n
}

func (n *notifier) close() { _ = n.events.Close() }

// watch follows these folders and no others. One that is new, has been replaced, or cannot be followed counts as a change.
func (n *notifier) watch(folders []string) {
	const mask = unix.IN_ONLYDIR | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE
	if n.events == nil || len(folders) > maxFolders {
		n.stirred, folders = true, nil
	}
	watched := map[int32]string{}
	for _, folder := range folders {
		id, err := unix.InotifyAddWatch(n.fd, folder, mask)
		if err == nil {
			watched[int32(id)] = folder
		}
		n.stirred = n.stirred || err != nil || onServer(folder)
	}
	for id := range n.folders {
		if watched[id] == "" {
			_, _ = unix.InotifyRmWatch(n.fd, uint32(id)) // it has gone with its folder, if that was removed
		}
	}
	n.stirred = n.stirred || !maps.Equal(watched, n.folders)
	n.folders = watched
}

// onServer reports whether others may write to the folder without this kernel's knowing.
func onServer(folder string) bool {
	var mount unix.Statfs_t
	_ = unix.Statfs(folder, &mount)
	return isRemote(mount) || uint32(mount.Type) == unix.FUSE_SUPER_MAGIC || uint32(mount.Type) == unix.V9FS_MAGIC
}

// wait returns once the kernel has something to say, or after the timeout.
func (n *notifier) wait(timeout time.Duration) {
	raw, err := n.events.SyscallConn()
	if err != nil {
		time.Sleep(timeout)
		return
	}
	_ = n.events.SetReadDeadline(time.Now().Add(timeout))
	_ = raw.Read(func(uintptr) bool { return n.drain() }) // it fails only by the deadline
}

// drain takes in what the kernel has queued, and reports whether there was any.
func (n *notifier) drain() (heard bool) {
	const mostReads = 256 // a busy folder must not hold its reader for ever
	var buffer [4096]byte
	for reads := 0; n.events != nil && reads < mostReads; reads++ {
		size, _ := unix.Read(n.fd, buffer[:])
		if size <= 0 {
			break
		}
		heard, n.stirred = true, true
		for events := buffer[:size]; len(events) >= unix.SizeofInotifyEvent; {
			id, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
			n.noteWriter(filepath.Join(n.folders[id], string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))), mask)
			events = events[end:]
		}
	}
	return heard
}

func (n *notifier) noteWriter(path string, mask uint32) {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0, len(n.writers) >= maxWriters:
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
