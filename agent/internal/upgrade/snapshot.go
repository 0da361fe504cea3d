package upgrade

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/backup"
)

func (s Store) snapshot(name ...string) string {
	return filepath.Join(s.Home.Path(backup.UpgradeSnapshot), filepath.Join(name...))
}

// SnapshotSize is about the room that a trial needs for the node's data.
func (s Store) SnapshotSize() (bytes int64) {
	for _, name := range backup.NodeData() {
		if info, err := os.Stat(s.Home.Path(name)); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// takeSnapshot copies the data of a node that is closed. A nil error means that the copy is on disk.
func (s Store) takeSnapshot() error {
	err := errors.Join(os.RemoveAll(s.snapshot()), os.Mkdir(s.snapshot(), 0o700))
	for _, name := range backup.NodeData() {
		clone := copyFile
		if info, statErr := os.Lstat(s.Home.Path(name)); statErr == nil && info.IsDir() {
			clone = linkFile // the files in folders are large, and are replaced and not rewritten
		}
		err = errors.Join(err, cloneTree(s.Home.Path(name), s.snapshot(name), clone))
	}
	return errors.Join(err, s.syncAll())
}

// restoreSnapshot leaves the snapshot whole, so after a power cut it can begin again. No node may start until the state has left Checking.
func (s Store) restoreSnapshot() error {
	if _, err := os.Stat(s.snapshot()); errors.Is(err, fs.ErrNotExist) {
		return nil // hutch restore has replaced the data since
	}
	for _, name := range backup.NodeData() {
		if err := os.RemoveAll(s.Home.Path(name)); err != nil {
			return err
		}
		if err := cloneTree(s.snapshot(name), s.Home.Path(name), linkFile); err != nil {
			return err
		}
	}
	return s.syncAll()
}

// syncAll is one call for what may be thousands of folders.
func (s Store) syncAll() error {
	dir, err := os.Open(s.path())
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}

// cloneTree does nothing if from is missing.
func cloneTree(from, to string, clone func(from, to string) error) error {
	if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch {
		case entry.IsDir():
			return os.Mkdir(target, 0o700)
		case entry.Type().IsRegular():
			return clone(path, target)
		}
		return os.Link(path, target) // a symbolic link stays one
	})
}

func linkFile(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	return copyFile(from, to)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
