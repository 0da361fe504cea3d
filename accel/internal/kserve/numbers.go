package kserve

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

var errHalf = errno.Invalid("FP16 has no form in JSON (use binary tensors)")

// parseNumbers reads well-formed JSON, flat or nested, into the size bytes of t.
func parseNumbers(list []byte, t tensor.Tensor, size int) ([]byte, error) {
	if t.Type == tensor.Float16 {
		return nil, errHalf
	}
	width, count := t.Type.Size(), 0
	data := make([]byte, 0, min(size, len(list)*width)+8)
	for word := range bytes.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '[' || r == ']' || r <= ' ' }) {
		bits, err := parseNumber(string(word), t.Type)
		if err != nil {
			return nil, errno.Invalid("%q is not a value of type %s", text.Clip(string(word), 32), t.Type)
		}
		count++
		if len(data) < size {
			data = binary.LittleEndian.AppendUint64(data, bits)[:len(data)+width]
		}
	}
	if count*width != size {
		return nil, errno.Invalid("the shape %v takes %d values, and data has %d", t.Shape, size/width, count)
	}
	return data, nil
}

func parseNumber(word string, t tensor.Type) (uint64, error) {
	switch bits := 8 * t.Size(); {
	case t == tensor.Bool:
		truth, err := strconv.ParseBool(word)
		if truth {
			return 1, nil
		}
		return 0, err
	case t == tensor.Float32:
		value, err := strconv.ParseFloat(word, bits)
		return uint64(math.Float32bits(float32(value))), err
	case t == tensor.Float64:
		value, err := strconv.ParseFloat(word, bits)
		return math.Float64bits(value), err
	case t.Signed():
		value, err := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, bits)
		return uint64(value), err
	default:
		return strconv.ParseUint(strings.TrimSuffix(word, ".0"), 10, bits)
	}
}
