package oci

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
)

// Send writes the image to w for Receive, checking each layer's digests on the way.
//
// If progress is not nil, it is called often with the layer, counted from 1, and how many of its
// stored bytes have been read. The total is 0 for a root folder, whose size is not known.
func (s *Source) Send(w io.Writer, progress func(layer, layers int, done, total int64)) error {
	if progress == nil {
		progress = func(int, int, int64, int64) {}
	}
	out := bufio.NewWriterSize(w, 64<<10)
	if err := s.send(out, progress); err != nil {
		// So both ends give the same reason. Without it the node still sees a stream with no end.
		_ = writeFrame(out, frameFailure, []byte(err.Error()))
		_ = out.Flush()
		return err
	}
	return out.Flush()
}

func (s *Source) send(w io.Writer, progress func(layer, layers int, done, total int64)) error {
	meta, err := json.Marshal(streamMeta{s.Meta, s.Meta.Folders})
	if err != nil {
		return err
	}
	if _, err := io.WriteString(w, streamMagic); err != nil {
		return err
	}
	if err := writeFrame(w, frameMeta, meta); err != nil {
		return err
	}
	data := &dataWriter{stream: w}
	for i, layer := range s.layers {
		if err := writeFrame(w, frameLayer, nil); err != nil {
			return err
		}
		report := func(done int64) { progress(i+1, len(s.layers), done, layer.size) }
		if err := layer.writeTo(s.ctx, data, report); err != nil {
			return fmt.Errorf("read layer %d of %d: %w", i+1, len(s.layers), err)
		}
		if err := cmp.Or(data.flush(), writeFrame(w, frameVerified, nil)); err != nil {
			return err
		}
	}
	return writeFrame(w, frameEnd, nil)
}

// A dataWriter makes frames of one size, so that an image is the same stream however its bytes arrive.
type dataWriter struct {
	stream io.Writer
	frame  []byte
}

func (d *dataWriter) Write(p []byte) (int, error) {
	const frameSize = 128 << 10
	for rest := p; len(rest) > 0; {
		n := min(len(rest), frameSize-len(d.frame))
		d.frame, rest = append(d.frame, rest[:n]...), rest[n:]
		if len(d.frame) == frameSize {
			if err := d.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (d *dataWriter) flush() error {
	if len(d.frame) == 0 {
		return nil
	}
	defer func() { d.frame = d.frame[:0] }()
	return writeFrame(d.stream, frameData, d.frame)
}
