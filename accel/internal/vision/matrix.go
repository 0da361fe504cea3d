package vision

import (
	"syscall"
	"unsafe"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// matrix is an output whose last dimension is its columns, and whose others together are its rows.
type matrix struct {
	values        []float32
	rows, columns int
}

func matrixOf(output tensor.Tensor) (matrix, error) {
	values, err := numbers(output)
	m := matrix{values: values, columns: 1}
	if rank := len(output.Shape); rank > 0 {
		m.columns = int(output.Shape[rank-1])
	}
	m.rows = len(values) / max(m.columns, 1)
	return m, err
}

func (m matrix) row(i int) []float32 { return m.values[i*m.columns:][:m.columns] }

// numbers returns an output's values, without copying those of FP32.
func numbers(output tensor.Tensor) ([]float32, error) {
	switch {
	case len(output.Data) == 0:
		return nil, nil
	case output.Type == tensor.Float32:
		return unsafe.Slice((*float32)(unsafe.Pointer(&output.Data[0])), len(output.Data)/4), nil
	case output.Type == tensor.Float16 || output.Type == tensor.Int32 || output.Type == tensor.Int64:
		return output.AsFloats(), nil
	}
	return nil, errno.New(syscall.ENOTSUP, "it gives %v, a type that is not put into words (ask for raw tensors)", output)
}

// best returns the place of the highest value, which is that of a NaN if there is one.
func best(values []float32) (at int) {
	for i, value := range values {
		if value > values[at] || value != value {
			at = i
		}
	}
	return at
}
