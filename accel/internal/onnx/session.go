package onnx

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// Session is a loaded model.
type Session struct {
	*Runtime
	handle    uintptr
	signature ipc.Signature
	results   []uintptr // the values that the last outputs point into
}

func (r *Runtime) newSession(handle uintptr, provider string) (*Session, error) {
	s := &Session{Runtime: r, handle: handle}
	inputs, inErr := s.list(sessionGetInputCount, sessionGetInputName, sessionGetInputTypeInfo)
	outputs, outErr := s.list(sessionGetOutputCount, sessionGetOutputName, sessionGetOutputTypeInfo)
	if err := errors.Join(inErr, outErr); err != nil {
		s.Close()
		return nil, err
	}
	s.signature = ipc.Signature{Inputs: inputs, Outputs: outputs, Provider: provider}
	return s, nil
}

// list describes the inputs or the outputs. Those that are not tensors of numbers have no type.
func (s *Session) list(getCount, getName, getType function) ([]tensor.Tensor, error) {
	count, err := s.get(getCount, s.handle)
	if err != nil {
		return nil, err
	}
	all := make([]tensor.Tensor, count)
	for i := range count {
		info, err := s.get(getType, s.handle, i)
		if err != nil {
			return nil, err
		}
		shape, err := s.get(castTypeInfoToTensorInfo, info)
		if err == nil && shape != 0 {
			all[i], err = s.describe(shape)
		}
		s.do(releaseTypeInfo, info)
		var name *byte
		if err := errors.Join(err, s.try(getName, s.handle, i, s.allocator, uintptr(unsafe.Pointer(&name)))); err != nil {
			return nil, err
		}
		all[i].Name = goString(name)
		s.do(allocatorFree, s.allocator, uintptr(unsafe.Pointer(name)))
	}
	return all, nil
}

func (s *Session) describe(info uintptr) (t tensor.Tensor, err error) {
	element, typeErr := s.get(getTensorElementType, info)
	rank, rankErr := s.get(getDimensionsCount, info)
	if element < uintptr(len(types)) {
		t.Type = types[element]
	}
	t.Shape = make([]int64, rank)
	return t, errors.Join(typeErr, rankErr, s.try(getDimensions, info, uintptr(unsafe.Pointer(unsafe.SliceData(t.Shape))), rank))
}

// Signature is what the model declares.
func (s *Session) Signature() ipc.Signature { return s.signature }

// Run returns the named outputs. They point into the library's memory, until the next Run or Close.
func (s *Session) Run(inputs []tensor.Tensor, outputs []string) ([]tensor.Tensor, error) {
	s.release(s.results)
	s.results = make([]uintptr, len(outputs))
	var pinned runtime.Pinner
	defer pinned.Unpin()
	values, inputNames, outputNames := make([]uintptr, len(inputs)), make([]*byte, len(inputs)), make([]*byte, len(outputs))
	defer s.release(values)
	for i, t := range inputs {
		data := unsafe.SliceData(t.Data)
		pinned.Pin(data)
		var err error
		if values[i], err = s.get(createTensorWithData, s.memory, uintptr(unsafe.Pointer(data)), uintptr(len(t.Data)),
			uintptr(unsafe.Pointer(unsafe.SliceData(t.Shape))), uintptr(len(t.Shape)), uintptr(slices.Index(types, t.Type))); err != nil {
			return nil, err
		}
		inputNames[i] = cString(t.Name)
	}
	for i, name := range outputs {
		outputNames[i] = cString(name)
	}
	if err := s.try(run, s.handle, s.quietRunOptions,
		uintptr(unsafe.Pointer(unsafe.SliceData(inputNames))), uintptr(unsafe.Pointer(unsafe.SliceData(values))), uintptr(len(inputs)),
		uintptr(unsafe.Pointer(unsafe.SliceData(outputNames))), uintptr(len(outputs)), uintptr(unsafe.Pointer(unsafe.SliceData(s.results)))); err != nil {
		return nil, errno.New(errno.Of(err), "it fails on inputs of shape %v: %w", inputs, err)
	}
	results := make([]tensor.Tensor, len(outputs))
	for i, value := range s.results {
		var err error
		if results[i], err = s.view(value); err != nil {
			return nil, errno.New(syscall.ENOTSUP, "its output %s is not a tensor of numbers (ask for the others only)", outputs[i])
		}
		results[i].Name = outputs[i]
	}
	return results, nil
}

func (s *Session) view(value uintptr) (t tensor.Tensor, err error) {
	info, err := s.get(getTensorTypeAndShape, value)
	if err != nil {
		return t, err
	}
	defer s.do(releaseTensorTypeAndShapeInfo, info)
	if t, err = s.describe(info); err != nil {
		return t, err
	}
	size, err := t.Size()
	if err != nil || size == 0 {
		return t, err
	}
	var data *byte
	if err := s.try(getTensorMutableData, value, uintptr(unsafe.Pointer(&data))); err != nil {
		return t, err
	}
	t.Data = unsafe.Slice(data, size)
	return t, nil
}

func (s *Session) release(values []uintptr) {
	for _, value := range values {
		if value != 0 {
			s.do(releaseValue, value)
		}
	}
}

// Close frees the model.
func (s *Session) Close() {
	s.release(s.results)
	s.do(releaseSession, s.handle)
}
