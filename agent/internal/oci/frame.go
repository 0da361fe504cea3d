package oci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

// A stream is the magic and then frames, each a kind, a 32-bit big-endian length and a payload:
//
//	meta (layer data* verified)* end
//
// A failure may stand in place of any frame, and is the last.
const (
	streamMagic = "hutch image 1\n"
	maxFrame    = 1 << 20

	frameMeta     = 'M' // a streamMeta in JSON
	frameLayer    = 'L'
	frameData     = 'D'
	frameVerified = 'V'
	frameEnd      = 'E'
	frameFailure  = 'F' // why the sender gave up
)

// streamMeta is an image's description, with the part that its own JSON leaves out.
type streamMeta struct {
	image.Image
	Volumes []string `json:"volumes,omitempty"`
}

var errCut = errors.New("the image stream was cut short")

func writeFrame(w io.Writer, kind byte, payload []byte) error {
	if len(payload) > maxFrame {
		return fmt.Errorf("the image's configuration is larger than %d MiB", maxFrame>>20)
	}
	if _, err := w.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload)))); err != nil {
		return err
	}
	_, err := w.Write(payload)
	return err
}

// A frameReader reads an untrusted stream.
type frameReader struct {
	reader io.Reader
	buffer []byte
}

// next returns a frame of one of the kinds given. Its payload lasts until the next call.
func (f *frameReader) next(kinds ...byte) (kind byte, payload []byte, err error) {
	header, err := f.take(5)
	if err != nil {
		return 0, nil, err
	}
	kind, length := header[0], binary.BigEndian.Uint32(header[1:])
	if !wellFormed(kind, length) || kind != frameFailure && !slices.Contains(kinds, kind) {
		return 0, nil, fmt.Errorf("the image stream is malformed: frame %q of %d bytes", kind, length)
	}
	payload, err = f.take(int(length))
	if err == nil && kind == frameFailure {
		err = errors.New(text.Line(text.Clip(string(payload), 1000)))
	}
	return kind, payload, err
}

// wellFormed also rules out frames that could go on for ever without counting toward a limit.
func wellFormed(kind byte, length uint32) bool {
	if kind == frameMeta || kind == frameData || kind == frameFailure {
		return length > 0 && length <= maxFrame
	}
	return length == 0
}

func (f *frameReader) take(n int) ([]byte, error) {
	f.buffer = slices.Grow(f.buffer[:0], n)[:n]
	_, err := io.ReadFull(f.reader, f.buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCut
	}
	return f.buffer, err
}
