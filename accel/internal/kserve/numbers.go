package kserve

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

var errHalf = errno.Invalid("FP16 has no form in JSON (use binary tensors)")

func signed(t tensor.Type) bool { return strings.HasPrefix(string(t), "INT") }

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
	case signed(t):
		value, err := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, bits)
		return uint64(value), err
	default:
		return strconv.ParseUint(strings.TrimSuffix(word, ".0"), 10, bits)
	}
}

// appendNumbers writes a flat list, in which each float reads back as the same bits.
func appendNumbers(to []byte, t tensor.Tensor) ([]byte, error) {
	if t.Type == tensor.Float16 {
		return nil, errHalf
	}
	width := 8 * t.Type.Size()
	to = append(to, '[')
	for element := range slices.Chunk(t.Data, t.Type.Size()) {
		var padded [8]byte
		copy(padded[:], element)
		switch bits := binary.LittleEndian.Uint64(padded[:]); {
		case t.Type == tensor.Bool:
			to = strconv.AppendBool(to, bits != 0)
		case t.Type == tensor.Float32 || t.Type == tensor.Float64:
			value := math.Float64frombits(bits)
			if t.Type == tensor.Float32 {
				value = float64(math.Float32frombits(uint32(bits)))
			}
			if math.IsNaN(value) || math.IsInf(value, 0) {
				return nil, errno.Invalid("it holds %v, which has no form in JSON (ask for binary_data)", value)
			}
			to = strconv.AppendFloat(to, value, 'g', -1, width)
		case signed(t.Type):
			to = strconv.AppendInt(to, int64(bits)<<(64-width)>>(64-width), 10)
		default:
			to = strconv.AppendUint(to, bits, 10)
		}
		to = append(to, ',')
	}
	return append(bytes.TrimSuffix(to, []byte(",")), ']'), nil
}
