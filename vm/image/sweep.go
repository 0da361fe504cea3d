package image

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
)

// change runs a short edit with the folder locked, then sweeps. Removal, replacement, failure and
// recovery from a crash thus all free their files in the same way.
func (s *Store) change(edit func() error) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := lock(dir, unix.LOCK_EX); err != nil {
		return err
	}
	defer s.sweep()
	return edit()
}

// sweep removes partial files that nobody is writing, and image files that have no name.
func (s *Store) sweep() {
	images, unreadable := readRecords(s.dir) // a record that cannot be read may name any file
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), durable.TempPrefix):
			if abandoned(path) {
				_ = os.Remove(path)
			}
		case strings.HasSuffix(path, fileSuffix) && unreadable == nil:
			if !slices.ContainsFunc(images, func(img Image) bool { return img.Path == path }) {
				_ = os.Remove(path)
			}
		}
	}
}

// createPartial starts an image file, which stays locked against sweeping while it is open.
func (s *Store) createPartial() (file *durable.File, err error) {
	if err := durable.Mkdir(s.dir); err != nil {
		return nil, err
	}
	err = s.change(func() error {
		if file, err = durable.Create(s.dir); err != nil {
			return err
		}
		if err = lock(file.File, unix.LOCK_EX); err != nil {
			file.Discard()
		}
		return err
	})
	return file, err
}

func abandoned(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return lock(file, unix.LOCK_EX|unix.LOCK_NB) == nil
}

func lock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}
