package console

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// watchFile calls changed when a file may have, until ctx ends. It costs an idle node no wake-up.
func watchFile(ctx context.Context, path string, changed func()) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		slog.Warn("changes to console: apply only at the next hutch console", "error", err)
		return
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	target, _ := filepath.EvalSymlinks(path)
	for _, name := range []string{path, target} {
		if name != "" {
			_, _ = unix.InotifyAddWatch(fd, filepath.Dir(name), unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO|unix.IN_DELETE)
		}
	}
	defer context.AfterFunc(ctx, func() { events.Close() })()
	changed() // the file may have changed before the watch began
	for buffer := make([]byte, 4096); ; {
		n, err := events.Read(buffer)
		if err != nil {
			return
		}
		names := func(path string) bool { return bytes.Contains(buffer[:n], []byte(filepath.Base(path)+"\x00")) }
		if names(path) || names(target) {
			changed()
		}
	}
}
