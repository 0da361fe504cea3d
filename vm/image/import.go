package image

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"syscall"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm/internal/erofs"
)

const maxLayers = 1000

// Import flattens layers, lowest first, into an image with the Name, Source, Arch and Config of meta,
// in place of any other of that name. A nil error means that it is on disk; a refusal leaves nothing.
//
// Each layer is an uncompressed tar with OCI whiteouts. It is read to its very end, so a reader that
// verifies can still fail it there. Neither the layers together nor the image may exceed limit bytes.
func (s *Store) Import(ctx context.Context, meta Image, limit int64, layers iter.Seq2[io.Reader, error]) (Image, error) {
	return s.create(ctx, meta, limit, func(writer *erofs.Writer) error {
		if err := flatten(ctx, writer, limit, layers); err != nil {
			return err
		}
		for _, folder := range meta.Folders {
			if err := writer.MakeFolder(folder); err != nil {
				return fmt.Errorf("volume %.200q: %w", folder, err)
			}
		}
		return nil
	})
}

// create stores the files that fill gives a writer, as the image that meta describes.
func (s *Store) create(ctx context.Context, meta Image, limit int64, fill func(*erofs.Writer) error) (Image, error) {
	if err := CheckName(meta.Name); err != nil {
		return Image{}, err
	}
	if s.isBuiltIn(meta.Name) {
		return Image{}, fmt.Errorf("image %s is built in and cannot be replaced (choose another name)", meta.Name)
	}
	img := Image{Name: meta.Name, Source: meta.Source, Arch: meta.Arch, Config: meta.Config}
	err := s.build(ctx, &img, limit, fill)
	if errors.Is(err, erofs.ErrTooLarge) {
		err = fmt.Errorf("%w: the limit is %s (raise limits.image in hutch.yaml)", err, formatSize(limit))
	}
	if err != nil {
		return Image{}, fmt.Errorf("import %s: %w", meta.Name, err)
	}
	return img, nil
}

// build writes and names the file, and fills in what img says about it.
func (s *Store) build(ctx context.Context, img *Image, limit int64, fill func(*erofs.Writer) error) error {
	file, err := s.createPartial()
	if err != nil {
		return err
	}
	defer file.Discard()
	writer := erofs.NewWriter(file.File, limit)
	if err := fill(writer); err != nil {
		return err
	}
	if img.Size, err = writer.Finish(); err != nil {
		return err
	}
	// These are the slow parts, so they run side by side, and before the folder is locked.
	synced := make(chan error)
	go func() { synced <- file.Sync() }()
	sums, err := integrity.Measure(&limitedReader{ctx, io.NewSectionReader(file, 0, img.Size), img.Size})
	if err := cmp.Or(err, <-synced); err != nil {
		return err
	}
	img.Digest = sums.Digest
	img.Path = filePath(s.dir, img.Digest)
	if encoded, _ := json.Marshal(img); len(encoded) > maxRecord {
		return fmt.Errorf("its configuration is larger than %d MiB", maxRecord>>20)
	}
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &stat); err != nil {
		return err
	}
	img.Inode = stat.Ino
	// A crash between the two steps leaves a file with no name, which the next sweep removes.
	return s.change(func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := file.Commit(img.Path); err != nil {
			return err
		}
		if err := s.checker.Note(img.file(), sums, nil); err != nil {
			return err
		}
		return durable.JSONFile{Path: recordPath(s.dir, img.Name), Format: formatVersion}.Save(img)
	})
}

func flatten(ctx context.Context, writer *erofs.Writer, limit int64, layers iter.Seq2[io.Reader, error]) error {
	input := &limitedReader{ctx: ctx, left: limit}
	buffered := bufio.NewReaderSize(input, 64<<10)
	count := 0
	for layer, err := range layers {
		if err != nil {
			return err
		}
		count++
		if count > maxLayers {
			return fmt.Errorf("too many layers: an image has at most %d", maxLayers)
		}
		input.reader = layer
		buffered.Reset(input)
		writer.NextLayer()
		if err := eachEntry(buffered, writer.Add); err != nil {
			return fmt.Errorf("layer %d: %w", count, err)
		}
	}
	return nil
}

// eachEntry reads a tar to its very end.
func eachEntry(layer io.Reader, add func(*tar.Header, io.Reader) error) error {
	archive := tar.NewReader(layer)
	for {
		header, err := archive.Next()
		if err == io.EOF { // a failure that merely wraps EOF is no clean end
			return checkPadding(layer)
		}
		if err != nil {
			return explainTarError(err)
		}
		if err := add(header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, explainTarError(err))
		}
	}
}

// checkPadding reads what follows a tar's end mark. Anything but zeros there would be files that are silently lost.
func checkPadding(layer io.Reader) error {
	buffer := make([]byte, 32<<10)
	for {
		n, err := layer.Read(buffer)
		if slices.ContainsFunc(buffer[:n], func(b byte) bool { return b != 0 }) {
			return errors.New("damaged tar: data follows its end")
		}
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func explainTarError(err error) error {
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, tar.ErrFieldTooLong) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("damaged tar: %w", err)
	}
	return err
}

// A limitedReader fails once its context ends or more than left bytes have been read.
type limitedReader struct {
	ctx    context.Context
	reader io.Reader
	left   int64
}

func (r *limitedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.reader.Read(p)
	r.left -= int64(n)
	if r.left < 0 {
		return 0, erofs.ErrTooLarge
	}
	return n, err
}

func formatSize(n int64) string {
	units := []string{" bytes", "KiB", "MiB", "GiB"}
	for ; n >= 1024 && n%1024 == 0 && len(units) > 1; n /= 1024 {
		units = units[1:]
	}
	return fmt.Sprintf("%d%s", n, units[0])
}
