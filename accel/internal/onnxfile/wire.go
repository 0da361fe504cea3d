package onnxfile

import (
	"errors"
	"fmt"
	"io"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed is matched by the error for a file that is not protobuf, or is cut short.
var ErrMalformed = errors.New("not a whole ONNX model")

// span is a range of a file.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// field is one field of a protobuf message.
type field struct {
	number protowire.Number
	typ    protowire.Type
	whole  span   // with its tag
	length span   // the prefix of a message or a string
	body   span   // what follows that
	value  uint64 // of a varint
}

func (f field) is(number protowire.Number, typ protowire.Type) bool {
	return f.number == number && f.typ == typ
}

// reader reads protobuf through a small window, and so skips weights without reading them. After an error it yields nothing more.
type reader struct {
	file   io.ReaderAt
	buffer [4096]byte
	window span
	err    error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) malformed(at int64) { r.fail(fmt.Errorf("%w (at byte %d)", ErrMalformed, at)) }

// peek returns the start of a span, until the next peek.
func (r *reader) peek(s span, most int64) []byte {
	s.end = min(s.end, s.start+min(most, int64(len(r.buffer))))
	if s.start < r.window.start || s.end > r.window.end {
		n, err := r.file.ReadAt(r.buffer[:], s.start)
		r.window = span{s.start, s.start + int64(n)}
		if r.window.end < s.end {
			r.fail(err)
			return nil
		}
	}
	return r.buffer[s.start-r.window.start:][:s.size()]
}

// text returns a string field. No name or path that matters here is longer than the window.
func (r *reader) text(f field) string { return string(r.peek(f.body, f.body.size())) }

// varint takes a number off the start of a span.
func (r *reader) varint(rest *span) uint64 {
	const longest = 10
	value, n := protowire.ConsumeVarint(r.peek(*rest, longest))
	if n < 0 {
		r.malformed(rest.start)
		return 0
	}
	rest.start += int64(n)
	return value
}

// fields refuses groups and overlong tags, which another parser might read differently. ONNX has neither.
func (r *reader) fields(message span) iter.Seq[field] {
	return func(yield func(field) bool) {
		for rest := message; rest.size() > 0 && r.err == nil; {
			f, size := field{whole: rest}, uint64(0)
			f.number, f.typ = protowire.DecodeTag(r.varint(&rest))
			switch f.typ {
			case protowire.VarintType:
				f.value = r.varint(&rest)
			case protowire.Fixed32Type:
				size = 4
			case protowire.Fixed64Type:
				size = 8
			case protowire.BytesType:
				f.length.start = rest.start
				size = r.varint(&rest)
				f.length.end = rest.start
			default:
				r.malformed(f.whole.start)
			}
			if !f.number.IsValid() || size > uint64(rest.size()) {
				r.malformed(f.whole.start)
			}
			f.body = span{rest.start, rest.start + int64(size)}
			f.whole.end, rest.start = f.body.end, f.body.end
			if r.err != nil || !yield(f) {
				return
			}
		}
	}
}
