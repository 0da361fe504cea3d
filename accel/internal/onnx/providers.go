package onnx

import (
	"errors"
	"strconv"
	"unsafe"
)

func (r *Runtime) addProvider(options uintptr, provider, engines string) error {
	switch provider {
	case "tensorrt": // CUDA takes what it leaves
		if err := r.addTensorRT(options, engines); err != nil {
			return err
		}
		return r.addCUDA(options)
	case "cuda":
		return r.addCUDA(options)
	case "xnnpack": // it has threads of its own, which the runtime's must not compete with
		key, value := cString("intra_op_num_threads"), cString(strconv.Itoa(r.threads))
		return errors.Join(r.configure(options, "session.intra_op.allow_spinning", "0"), r.try(appendExecutionProvider,
			options, uintptr(unsafe.Pointer(cString("XNNPACK"))), uintptr(unsafe.Pointer(&key)), uintptr(unsafe.Pointer(&value)), 1))
	}
	return nil
}

func (r *Runtime) addTensorRT(options uintptr, engines string) error {
	settings, err := r.get(createTensorRTOptions)
	if err != nil {
		return err
	}
	defer r.do(releaseTensorRTOptions, settings)
	if engines != "" {
		keys := [...]*byte{cString("trt_engine_cache_enable"), cString("trt_engine_cache_path")}
		values := [...]*byte{cString("1"), cString(engines)}
		if err := r.try(updateTensorRTOptions, settings, uintptr(unsafe.Pointer(&keys)), uintptr(unsafe.Pointer(&values)), uintptr(len(keys))); err != nil {
			return err
		}
	}
	return r.try(appendTensorRT, options, settings)
}

func (r *Runtime) addCUDA(options uintptr) error {
	settings, err := r.get(createCUDAOptions)
	if err != nil {
		return err
	}
	defer r.do(releaseCUDAOptions, settings)
	return r.try(appendCUDA, options, settings)
}
