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
	unpacked, err := decompress(stored)
	if err != nil {
		return stored.blame(err)
	}
	defer unpacked.Close()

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
		case err == io.EOF && l.diffID == "" && zeros < tarEndSize: // nothing else vouches for a plain tar
			return fmt.Errorf("damaged tar: %w", errNoEndMark)
		case err == io.EOF:
			return nil
		case err != nil:
			return stored.blame(err)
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
	if s.done += int64(n); s.size > 0 && s.done > s.size {
		s.err = fmt.Errorf("wrong size: it is longer than the %d bytes listed", s.size)
		return 0, s.err
	}
	s.progress(s.done)
	return n, s.err
}

// blame tells a failure to get the bytes from a fault in what they hold.
func (s *storedReader) blame(err error) error {
	switch {
	case errors.Is(s.err, io.ErrUnexpectedEOF):
		return errors.New("it was cut short (try again)")
	case s.err != nil && s.err != io.EOF:
		return s.err
	}
	return fmt.Errorf("damaged layer: %w", err)
}

type decompressor struct {
	io.Reader
	Close      func()
	compressed bool
}

// decompress goes by the first bytes, since saved images have no media types or wrong ones.
func decompress(r io.Reader) (*decompressor, error) {
	buffered := bufio.NewReaderSize(r, 128<<10)
	magic, err := buffered.Peek(6)
	if err != nil && err != io.EOF {
		return nil, err
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	switch {
	case starts("\x1f\x8b"):
		unpacked, err := gzip.NewReader(buffered)
		return &decompressor{unpacked, func() {}, true}, err
	case starts("\x28\xb5\x2f\xfd"), len(magic) > 3 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18": // a frame, or a skippable one
		unpacked, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return &decompressor{unpacked, unpacked.Close, true}, nil
	case starts("\xfd7zXZ\x00"), starts("BZh") && len(magic) == 6 && string(magic[4:]) == "1A":
		return nil, errors.New("xz and bzip2 are not supported (decompress it first)")
	}
	return &decompressor{buffered, func() {}, false}, nil
}
