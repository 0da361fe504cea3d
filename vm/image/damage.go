package image

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/integrity"
)

func (img Image) file() integrity.File { return integrity.File{Path: img.Path, Digest: img.Digest} }

// explain adds the image's name to an error about its file. For damage it also adds the remedy.
func (img Image) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case !errors.Is(err, integrity.ErrDamaged):
		return fmt.Errorf("check image %s: %w", img.Name, err)
	case img.BuiltIn:
		return fmt.Errorf("image %s: %w (install hutch again)", img.Name, err)
	}
	return fmt.Errorf("image %s: %w (import or push it again)", img.Name, err)
}

// Verify must be called before each use of an image. It reads the file only at its first use, and after the file has been written to.
func (s *Store) Verify(ctx context.Context, img Image) error {
	return img.explain(s.checker.Verify(ctx, img.file()))
}

// Recheck reads the file again, unless it has lately, to find damage that left the file's times unchanged. It returns what is
// known once the read or ctx ends.
func (s *Store) Recheck(ctx context.Context, img Image, pace integrity.Pace) error {
	return img.explain(s.checker.Recheck(ctx, img.file(), pace))
}

// Problem says why an image cannot be used, as far as is known. For damage it matches integrity.ErrDamaged.
func (s *Store) Problem(name string) error {
	img, err := s.Get(name)
	if err != nil {
		return err
	}
	return img.explain(s.checker.Damage(img.file()))
}

// DamageFound gets a value when a check has found some. It is for one receiver.
func (s *Store) DamageFound() <-chan struct{} { return s.checker.Found() }

// Record describes an imported image, even if its file is lost. It returns the zero Image if the record is missing or unreadable.
func (s *Store) Record(name string) Image {
	img, _ := readRecord(recordPath(s.dir, name))
	return img
}

// HasFile reports whether the file of an imported image is there, sound or not.
func (s *Store) HasFile(digest string) bool {
	_, err := os.Stat(filePath(s.dir, digest))
	return err == nil
}

// Inspect is List with each image's Problem filled in, as far as is known. It includes the images whose record cannot be read.
func (s *Store) Inspect() []Image {
	images, unreadable := s.List()
	if unreadable != nil {
		images = append(images, s.unreadableRecords(s.builtInDir)...)
		images = append(images, s.unreadableRecords(s.dir)...)
		slices.SortFunc(images, func(a, b Image) int { return strings.Compare(a.Name, b.Name) })
	}
	for i, img := range images {
		if err := s.Problem(img.Name); err != nil && !errors.Is(err, ErrNotFound) {
			images[i].Problem = err.Error()
		}
	}
	return images
}

func (s *Store) unreadableRecords(dir string) (images []Image) {
	entries, _ := os.ReadDir(dir) // there may be none
	for _, entry := range entries {
		escaped, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		if _, err := readRecord(dir + "/" + entry.Name()); err != nil {
			name, _ := url.PathUnescape(escaped)
			if CheckName(name) != nil { // a long name is stored as its hash
				name = escaped
			}
			images = append(images, Image{Name: name, BuiltIn: dir == s.builtInDir, Problem: err.Error()})
		}
	}
	return images
}
