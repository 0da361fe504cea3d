package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/integrity"
)

// Store is a folder of images. Any number of goroutines and processes may use it at once.
type Store struct {
	dir        string
	builtInDir string
	checker    *integrity.Checker
}

// NewStore keeps images in dir, which is made when first needed, and clears away what a crash left
// there. The images in builtInDir, a folder of the same format or "", are only ever read.
func NewStore(dir, builtInDir string) *Store {
	s := &Store{dir: dir, builtInDir: builtInDir, checker: integrity.NewChecker()}
	_ = s.change(func() error { return nil }) // what this cannot sweep, the next change will
	return s
}

// Get returns the image with the name, or an error that matches ErrNotFound. It does not read the
// image's file.
func (s *Store) Get(name string) (Image, error) {
	if err := CheckName(name); err != nil {
		return Image{}, s.notFound(name)
	}
	dir, builtIn := s.dir, s.isBuiltIn(name)
	if builtIn {
		dir = s.builtInDir
	}
	img, err := readRecord(recordPath(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return Image{}, s.notFound(name)
	}
	if err != nil {
		return Image{}, fmt.Errorf("image %s: %w", name, err)
	}
	var stat syscall.Stat_t
	if syscall.Stat(img.Path, &stat) != nil || stat.Size != img.Size {
		return Image{}, fmt.Errorf("image %s is %w: %s is missing or cut short (import or install the image again)",
			name, integrity.ErrDamaged, img.Path)
	}
	img.BuiltIn, img.Inode = builtIn, stat.Ino
	return img, nil
}

// List returns the images in order of name. If some cannot be read, it returns the rest with the error.
func (s *Store) List() ([]Image, error) {
	images, builtInErr := readRecords(s.builtInDir)
	for i := range images {
		images[i].BuiltIn = true
	}
	imported, err := readRecords(s.dir)
	imported = slices.DeleteFunc(imported, func(img Image) bool { return s.isBuiltIn(img.Name) })
	images = append(images, imported...)
	slices.SortFunc(images, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	return images, errors.Join(builtInErr, err)
}

// Remove deletes an image's name, and its file too if no other name refers to that.
func (s *Store) Remove(name string) error {
	if err := CheckName(name); err != nil {
		return s.notFound(name)
	}
	if s.isBuiltIn(name) {
		return fmt.Errorf("image %s is built in and cannot be removed", name)
	}
	err := s.change(func() error {
		if err := os.Remove(recordPath(s.dir, name)); err != nil {
			return err
		}
		return durable.Sync(s.dir)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return s.notFound(name)
	}
	return err
}

func (s *Store) isBuiltIn(name string) bool {
	if s.builtInDir == "" {
		return false
	}
	_, err := os.Stat(recordPath(s.builtInDir, name))
	return err == nil
}

func (s *Store) notFound(name string) error {
	const maxShown = 20
	images, _ := s.List() // the names are only a hint
	if len(images) == 0 {
		return fmt.Errorf("%w: %.200q (this node has none)", ErrNotFound, name)
	}
	var names []string
	for _, img := range images {
		names = append(names, img.Name)
	}
	if len(names) > maxShown {
		names = append(names[:maxShown], fmt.Sprintf("and %d more", len(names)-maxShown))
	}
	return fmt.Errorf("%w: %.200q (this node has %s)", ErrNotFound, name, strings.Join(names, ", "))
}
