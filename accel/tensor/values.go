package tensor

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"github.com/hutch/hutch/internal/errno"
)

// Signed reports whether the type is one of whole numbers that can be negative.
func (t Type) Signed() bool { return strings.HasPrefix(string(t), "INT") }

func (t Type) isFloat() bool { return strings.HasPrefix(string(t), "FP") }

// bits returns one element, padded with zeros.
func (t Tensor) bits(i int) uint64 {
	var padded [8]byte
	size := t.Type.Size()
	copy(padded[:], t.Data[i*size:][:size])
	return binary.LittleEndian.Uint64(padded[:])
}

func (t Type) signed(bits uint64) int64 {
	spare := 64 - 8*t.Size()
	return int64(bits) << spare >> spare
}

func (t Type) float(bits uint64) float64 {
	switch t {
	case Float16:
		return float64(fromHalf(uint32(bits)))
	case Float32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

func fromHalf(bits uint32) float32 {
	const exponent = 0x7c00
	moved := bits&0x8000<<16 | bits&0x7fff<<13
	if bits&exponent == exponent { // infinity, or NaN
		return math.Float32frombits(moved | 0x7f800000)
	}
	return math.Float32frombits(moved) * 0x1p112 // the difference between the two exponents' biases
}

// AppendValues writes the values as a flat JSON list, in which each float reads back as the same bits.
func (t Tensor) AppendValues(to []byte) ([]byte, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	to = append(to, '[')
	for i := range len(t.Data) / t.Type.Size() {
		switch bits := t.bits(i); {
		case t.Type == Bool:
			to = strconv.AppendBool(to, bits != 0)
		case t.Type.isFloat():
			value := t.Type.float(bits)
			if math.IsNaN(value) || math.IsInf(value, 0) {
				return nil, errno.Invalid("it holds %v, which has no form in JSON (ask for binary_data)", value)
			}
			to = strconv.AppendFloat(to, value, 'g', -1, max(8*t.Type.Size(), 32))
		case t.Type.Signed():
			to = strconv.AppendInt(to, t.Type.signed(bits), 10)
		default:
			to = strconv.AppendUint(to, bits, 10)
		}
		to = append(to, ',')
	}
	return append(bytes.TrimSuffix(to, []byte(",")), ']'), nil
}
