// Package durable writes files that a power cut leaves whole or absent.
package durable

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// TempPrefix starts the name of every file that is not yet committed.
const TempPrefix = ".partial-"

// File is a private file that has no lasting name until Commit.
type File struct {
	*os.File
	committed bool
}

// Create starts a file in dir, which must be on the file system of its final name.
func Create(dir string) (*File, error) {
	file, err := os.CreateTemp(dir, TempPrefix)
	if err != nil {
		return nil, err
	}
	return &File{File: file}, nil
}

// Commit closes the file and names it path. A nil error means that it is on disk.
func (f *File) Commit(path string) error {
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	f.committed = true
	return Sync(filepath.Dir(path))
}

// Discard removes the file unless it was committed. It is meant for defer.
func (f *File) Discard() {
	if !f.committed {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}

// WriteFile replaces path with data that only its owner can read.
func WriteFile(path string, data []byte) error {
	file, err := Create(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Commit(path)
}

// Mkdir makes a private folder, if it is missing, and syncs its name.
func Mkdir(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync flushes a file, or the names in a folder.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Sweep removes what a crash left uncommitted in dir. No writer may be active there.
func Sweep(dir string) {
	entries, _ := filepath.Glob(filepath.Join(dir, TempPrefix+"*"))
	for _, entry := range entries {
		_ = os.RemoveAll(entry)
	}
}

// Allocate sets disk space aside for the first size bytes of a file, so that writing them works on a full disk.
// The file's length stays. A file system that cannot do so is no error.
func Allocate(file *os.File, size int64) error {
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return os.NewSyscallError("fallocate", err)
}
