package oci

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

// Receive stores what Send wrote under name. The stream is not trusted, and nothing is kept unless
// it arrives whole. The image's Source and Arch come from the sender, and its Digest is computed here.
func Receive(ctx context.Context, store *image.Store, name string, limit int64, r io.Reader) (image.Image, error) {
	return receiveNoted(ctx, store, name, "", limit, r)
}

// receiveNoted adds a note to the image's Source.
func receiveNoted(ctx context.Context, store *image.Store, name, note string, limit int64, r io.Reader) (image.Image, error) {
	frames := &frameReader{reader: bufio.NewReader(r)}
	meta, err := frames.meta()
	if err != nil {
		return image.Image{}, fmt.Errorf("import %.200q: %w", name, err)
	}
	meta.Name, meta.Source = name, meta.Source+note
	return store.Import(ctx, meta, limit, frames.layers)
}

func (f *frameReader) meta() (meta image.Image, err error) {
	magic, err := f.take(len(streamMagic))
	if err != nil {
		return meta, err
	}
	if string(magic) != streamMagic {
		return meta, errors.New("not an image stream of this version (use the same hutch as the node)")
	}
	_, payload, err := f.next(frameMeta)
	if err != nil {
		return meta, err
	}
	var sent streamMeta
	if err := json.Unmarshal(payload, &sent); err != nil {
		return meta, fmt.Errorf("the image stream is malformed: %w", err)
	}
	meta = sent.Image
	meta.Folders = sent.Volumes
	return meta, checkMeta(meta)
}

func checkMeta(meta image.Image) error {
	if meta.Arch != "amd64" && meta.Arch != "arm64" {
		return fmt.Errorf("wrong architecture %.20q: hutch runs amd64 and arm64", meta.Arch)
	}
	if len(meta.Source) > 512 || text.Line(meta.Source) != meta.Source {
		return errors.New("the image's source is not one short line of text")
	}
	c := meta.Config
	for _, value := range slices.Concat(c.Env, c.Entrypoint, c.Cmd, meta.Folders, []string{c.User, c.WorkingDir}) {
		if strings.Contains(value, "\x00") {
			return fmt.Errorf("the image's configuration has a NUL in %.100q", value)
		}
	}
	return nil
}

func (f *frameReader) layers(yield func(io.Reader, error) bool) {
	for {
		kind, _, err := f.next(frameLayer, frameEnd)
		if err != nil {
			yield(nil, err)
			return
		}
		if kind == frameEnd || !yield(&layerReader{frames: f}, nil) {
			return
		}
	}
}

// A layerReader ends only where the sender says that the layer was verified.
type layerReader struct {
	frames *frameReader
	unread []byte
	err    error
}

func (l *layerReader) Read(p []byte) (int, error) {
	if len(l.unread) == 0 && l.err == nil {
		var kind byte
		kind, l.unread, l.err = l.frames.next(frameData, frameVerified)
		if kind == frameVerified {
			l.err = io.EOF
		}
	}
	if l.err != nil {
		return 0, l.err
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}
