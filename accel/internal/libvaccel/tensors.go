package libvaccel

import (
	"runtime"
	"slices"
	"structs"
	"syscall"
	"unsafe"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// cTensor is struct vaccel_torch_tensor or vaccel_tflite_tensor, which differ only in their integers.
type cTensor[Int int32 | int64] struct {
	_     structs.HostLayout
	data  *byte
	size  uintptr
	owned bool
	rank  Int
	shape *Int
	typ   int32
}

type (
	torchTensor  = cTensor[int64]
	tfliteTensor = cTensor[int32]
)

// Run returns as many outputs as there are names.
func (m *Model) Run(inputs []tensor.Tensor, outputs []string) ([]tensor.Tensor, error) {
	in, out := int32(len(inputs)), int32(len(outputs))
	switch m.format {
	case model.Torch:
		return run(rpc.Torch, inputs, outputs, m.torchDelete, func(from, to **torchTensor) int32 {
			return m.torchRun(m.session, m.resource, 0, from, in, to, out)
		})
	case model.TFLite:
		return run(rpc.TFLite, inputs, outputs, m.tfliteDelete, func(from, to **tfliteTensor) int32 {
			return m.tfliteRun(m.session, m.resource, from, in, to, out, new(uint8))
		})
	}
	return nil, errno.New(syscall.ENOTSUP, "vAccel has no tensor call for the format %s (send a picture)", m.format)
}

func run[Int int32 | int64](types rpc.Types, inputs []tensor.Tensor, names []string,
	free func(*cTensor[Int]) int32, call func(from, to **cTensor[Int]) int32) ([]tensor.Tensor, error) {
	var pinned runtime.Pinner
	defer pinned.Unpin()
	from, to := make([]*cTensor[Int], len(inputs)), make([]*cTensor[Int], len(names))
	for i, t := range inputs {
		number, err := types.Number(t.Type)
		if err != nil {
			return nil, err
		}
		shape := convert[Int](t.Shape)
		from[i] = &cTensor[Int]{
			data: unsafe.SliceData(t.Data), size: uintptr(len(t.Data)), rank: Int(len(shape)), shape: unsafe.SliceData(shape), typ: int32(number),
		}
		pinned.Pin(from[i])
	}
	if err := check("run the model", call(unsafe.SliceData(from), unsafe.SliceData(to))); err != nil {
		return nil, err
	}
	made := slices.DeleteFunc(to, func(t *cTensor[Int]) bool { return t == nil })
	for _, t := range made {
		defer free(t)
	}
	if len(made) < len(names) {
		return nil, errno.Invalid("%d outputs were asked for, and it gave %d", len(names), len(made))
	}
	outputs := make([]tensor.Tensor, len(made))
	for i, t := range made {
		typ, err := types.Type(int64(t.typ))
		if err != nil {
			return nil, err
		}
		shape := convert[int64](unsafe.Slice(t.shape, t.rank))
		outputs[i] = tensor.Tensor{Name: names[i], Type: typ, Shape: shape, Data: slices.Clone(unsafe.Slice(t.data, t.size))}
		if err := outputs[i].Check(); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func convert[To, From int32 | int64](values []From) []To {
	converted := make([]To, len(values))
	for i, value := range values {
		converted[i] = To(value)
	}
	return converted
}
