package onnx

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/hutch/hutch/internal/testpeer"
)

// withFakeGPU replaces the GPU's functions in a copy of the library's table, and returns the list of their calls.
func (r *Runtime) withFakeGPU() *[]string {
	calls, table := new([]string), *r.api
	note := func(call string) uintptr {
		*calls = append(*calls, call)
		return 0
	}
	nothing := purego.NewCallback(func(uintptr) uintptr { return 0 })
	for _, f := range []function{createTensorRTOptions, releaseTensorRTOptions, createCUDAOptions, releaseCUDAOptions} {
		table[f] = nothing
	}
	table[appendTensorRT] = purego.NewCallback(func(_, _ uintptr) uintptr { return note("tensorrt") })
	table[appendCUDA] = purego.NewCallback(func(_, _ uintptr) uintptr { return note("cuda") })
	table[updateTensorRTOptions] = purego.NewCallback(func(_ uintptr, keys, values **byte, count uintptr) uintptr {
		for i, key := range unsafe.Slice(keys, count) {
			note(fmt.Sprint(goString(key), "=", goString(unsafe.Slice(values, count)[i])))
		}
		return 0
	})
	r.api = &table
	return calls
}

func TestTensorRTIsTakenOnlyWithAFolderOrByName(t *testing.T) {
	library, ocr := testpeer.ONNX(t)
	model, err := os.ReadFile(ocr.Orientation)
	if err != nil {
		t.Fatal(err)
	}
	r, err := Open(library, "cpu", 1)
	if err != nil {
		t.Fatal(err)
	}
	calls := r.withFakeGPU()
	for _, c := range []struct {
		providers     []string
		engines, want string
	}{
		{preferred, "", "cuda"},
		{preferred, "/engines/a", "trt_engine_cache_enable=1 trt_engine_cache_path=/engines/a tensorrt cuda"},
		{[]string{"tensorrt"}, "", "tensorrt cuda"},
	} {
		r.providers, *calls = slices.Clone(c.providers), nil
		session, err := r.Load(model, nil, c.engines)
		if err != nil {
			t.Fatal(err)
		}
		session.Close()
		if got := strings.Join(*calls, " "); got != c.want {
			t.Errorf("%v with the folder %q: got %q, want %q", c.providers, c.engines, got, c.want)
		}
	}
}
