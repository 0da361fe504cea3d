package image

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm/internal/erofs"
)

// Base is an open image, which stays readable even if its name is removed.
type Base struct{ file *os.File }

// Close releases the file.
func (b *Base) Close() error { return b.file.Close() }

// OpenBase opens the image with a digest for Commit, or returns an error that matches ErrNotFound.
// It checks the whole file, since damage that was copied would get a digest of its own and never be found.
func (s *Store) OpenBase(ctx context.Context, digest string) (*Base, error) {
	images, _ := s.List() // a record that cannot be read is as good as none
	at := slices.IndexFunc(images, func(img Image) bool { return img.Digest == digest })
	if at < 0 {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, digest)
	}
	img := images[at]
	if err := cmp.Or(s.Recheck(ctx, img, integrity.Now), s.Verify(ctx, img), ctx.Err()); err != nil {
		return nil, err
	}
	file, err := os.Open(img.Path)
	if err != nil {
		return nil, img.explain(err)
	}
	return &Base{file}, nil
}

// Changes is what a guest says of its files. It is not trusted.
type Changes struct {
	// Base is the image that the guest booted. If it is nil, Tar holds the whole root.
	Base *Base
	// Tar has the form of archive.Packer.AddChanges.
	Tar io.Reader
	// Claim is told of each piece of Base before that is copied, and may refuse it.
	Claim func(bytes int64) error
}

// Commit is Import for the files of a guest. It takes the guest's CA out of them.
func (s *Store) Commit(ctx context.Context, meta Image, limit int64, changes Changes) (Image, error) {
	return s.create(ctx, meta, limit, func(writer *erofs.Writer) error {
		if changes.Base != nil {
			claim := func(bytes int64) error { return cmp.Or(ctx.Err(), changes.Claim(bytes)) }
			if err := writer.Extend(changes.Base.file, claim); err != nil {
				return fmt.Errorf("read the task's image: %w", err)
			}
		}
		writer.NextLayer()
		var filter caFilter
		return eachEntry(bufio.NewReaderSize(&limitedReader{ctx, changes.Tar, limit}, 64<<10), func(header *tar.Header, data io.Reader) error {
			data, err := filter.apply(header, data)
			if err != nil {
				return err
			}
			return writer.AddChange(header, data)
		})
	})
}
