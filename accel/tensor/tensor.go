// Package tensor has the values that go into a model and come out of it.
package tensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// Type is an element type, as the Open Inference Protocol spells it.
type Type string

// The element types.
const (
	Bool    Type = "BOOL"
	Uint8   Type = "UINT8"
	Uint16  Type = "UINT16"
	Uint32  Type = "UINT32"
	Uint64  Type = "UINT64"
	Int8    Type = "INT8"
	Int16   Type = "INT16"
	Int32   Type = "INT32"
	Int64   Type = "INT64"
	Float16 Type = "FP16"
	Float32 Type = "FP32"
	Float64 Type = "FP64"
)

// Size is the bytes in one element, or 0 for a type that is not known.
func (t Type) Size() int {
	switch t {
	case Bool, Uint8, Int8:
		return 1
	case Uint16, Int16, Float16:
		return 2
	case Uint32, Int32, Float32:
		return 4
	case Uint64, Int64, Float64:
		return 8
	}
	return 0
}

// MaxRank is the most dimensions that a tensor has.
const MaxRank = 16

// Tensor is a block of numbers. Where it describes a model, it has no data, and -1 stands for any length.
type Tensor struct {
	Name  string  `json:"name"`
	Type  Type    `json:"datatype"`
	Shape []int64 `json:"shape"`
	Data  []byte  `json:"-"` // little-endian, row by row
}

// FromFloats makes a tensor of type Float32.
func FromFloats(values []float32, shape ...int64) Tensor {
	data := make([]byte, 4*len(values))
	for i, value := range values {
		binary.LittleEndian.PutUint32(data[4*i:], math.Float32bits(value))
	}
	return Tensor{Type: Float32, Shape: slices.Clone(shape), Data: data}
}

// Floats copies out the values of a tensor of type Float32. For any other it returns nil.
func (t Tensor) Floats() []float32 {
	if t.Type != Float32 {
		return nil
	}
	values := make([]float32, len(t.Data)/4)
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(t.Data[4*i:]))
	}
	return values
}

// AsFloats converts the values of a tensor of any type.
func (t Tensor) AsFloats() []float32 {
	size := t.Type.Size()
	if size == 0 {
		return nil
	}
	values := make([]float32, len(t.Data)/size)
	for i := range values {
		switch bits := t.bits(i); {
		case t.Type.isFloat():
			values[i] = float32(t.Type.float(bits))
		case t.Type.Signed():
			values[i] = float32(t.Type.signed(bits))
		default:
			values[i] = float32(bits)
		}
	}
	return values
}

func (t Tensor) String() string { return fmt.Sprint(t.Type, t.Shape) }

// Size is the bytes that the type and shape call for.
func (t Tensor) Size() (int, error) {
	const largest = 1 << 40
	size := int64(t.Type.Size())
	if size == 0 {
		return 0, errno.Invalid("%q is not a tensor type (use BOOL, INT8 to INT64, UINT8 to UINT64, FP16, FP32 or FP64)", text.Clip(string(t.Type), 32))
	}
	if len(t.Shape) > MaxRank {
		return 0, errno.Invalid("a tensor has %d dimensions, and the most is %d", len(t.Shape), MaxRank)
	}
	for _, length := range t.Shape {
		if length < 0 || length > largest/max(size, 1) {
			return 0, errno.Invalid("no tensor can have the shape %v", t.Shape)
		}
		size *= length
	}
	return int(size), nil
}

// Check refuses a tensor whose data does not fill its shape exactly.
func (t Tensor) Check() error {
	size, err := t.Size()
	if err == nil && size != len(t.Data) {
		return errno.Invalid("a tensor of shape %v takes %d bytes, and has %d", t, size, len(t.Data))
	}
	return err
}
