package oci

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	maxZstdWindow = 128 << 20 // the zstd program's own default limit
	tarEndSize    = 1024      // of the zeros that end a tar
)

var errNoEndMark = errors.New("it is cut short, with no end mark")

// writeTo copies the layer's tar to w, and returns nil only if it passed every check.
func (l layer) writeTo(ctx context.Context, w io.Writer, progress func(done int64)) error {
	file, err := l.open()
	if err != nil {
		return err
	}
	defer file.Close()
	stored := &storedReader{ctx: ctx, reader: l.digest.verify("digest", file), size: l.size, progress: progress}
	unpacked, _, err := decompress(stored)
	if err != nil {
		return stored.explain(err)
	}

	content := l.diffID.verify("diff id", unpacked)
	buffer := make([]byte, 128<<10)
	for zeros := 0; ; {
		n, err := content.Read(buffer)
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		if data := len(bytes.TrimRight(buffer[:n], "\x00")); data > 0 {
			zeros = n - data
		} else {
			zeros = min(zeros+n, tarEndSize)
		}
		switch {
		case err == io.EOF && l.diffID == "" && zeros < tarEndSize: // a plain tar has no digest to show that it is whole
			return fmt.Errorf("damaged tar: %w", errNoEndMark)
		case err == io.EOF && errors.Is(stored.err, io.EOF):
			return nil
		case err != nil:
			return stored.explain(err)
		}
	}
}

// A storedReader reads a layer as it is stored, up to the size that it is said to have.
type storedReader struct {
	ctx        context.Context
	reader     io.Reader
	size, done int64
	progress   func(done int64)
	err        error
}

func (s *storedReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err != nil {
		return 0, s.err
	}
	n, s.err = s.reader.Read(p)
	s.done += int64(n)
	if s.size > 0 && s.done > s.size {
		s.err = fmt.Errorf("wrong size: it is longer than the %d bytes listed", s.size)
		return 0, s.err
	}
	s.progress(s.done)
	return n, s.err
}

// explain tells a failure to get the bytes from a fault in what they hold.
func (s *storedReader) explain(err error) error {
	switch {
	case errors.Is(s.err, io.ErrUnexpectedEOF):
		return errors.New("it was cut short (try again)")
	case s.err != nil && !errors.Is(s.err, io.EOF):
		return s.err
	}
	return fmt.Errorf("damaged layer: %w", err)
}

// decompress goes by the first bytes, since saved images have no media types or wrong ones.
func decompress(r io.Reader) (unpacked io.Reader, compressed bool, err error) {
	buffered := bufio.NewReaderSize(r, 128<<10)
	magic, err := buffered.Peek(6)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	at := func(offset int, want string) bool {
		return bytes.HasPrefix(magic[min(offset, len(magic)):], []byte(want))
	}
	switch {
	case at(0, "\x1f\x8b"):
		unpacked, err = gzip.NewReader(buffered)
		return unpacked, true, err
	case at(0, "\x28\xb5\x2f\xfd"), at(1, "\x2a\x4d\x18"): // a frame, or a skippable one
		// Without concurrency it starts no goroutine, and so needs no Close.
		unpacked, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return unpacked, true, err
	case at(0, "\xfd7zXZ\x00"), at(0, "BZh") && at(4, "1A"):
		return nil, true, errors.New("xz and bzip2 are not supported (decompress it first)")
	}
	return buffered, false, nil
}
