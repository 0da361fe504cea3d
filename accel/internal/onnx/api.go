// Package onnx calls ONNX Runtime, which it loads at run time, without cgo.
// It is for one goroutine at a time.
package onnx

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// apiVersion is that of ONNX Runtime 1.12. Later ones only add to its table.
const apiVersion = 12

// filesInMemoryVersion is the first with addExternalInitializerFiles.
const filesInMemoryVersion = 18

// version is that of the library.
type version struct {
	name string // such as 1.22.0
	api  int    // the latest of the two above that it has
}

// function is a place in struct OrtApi, of onnxruntime_c_api.h.
type function int

const (
	getErrorCode                   function = 1
	getErrorMessage                function = 2
	createEnvWithCustomLogger      function = 4
	disableTelemetryEvents         function = 6
	createSessionFromArray         function = 8
	run                            function = 9
	createSessionOptions           function = 10
	setSessionLogSeverityLevel     function = 22
	setIntraOpNumThreads           function = 24
	sessionGetInputCount           function = 30
	sessionGetOutputCount          function = 31
	sessionGetInputTypeInfo        function = 33
	sessionGetOutputTypeInfo       function = 34
	sessionGetInputName            function = 36
	sessionGetOutputName           function = 37
	createRunOptions               function = 39
	runOptionsSetLogSeverityLevel  function = 41
	createTensorWithData           function = 49
	getTensorMutableData           function = 51
	castTypeInfoToTensorInfo       function = 55
	getTensorElementType           function = 60
	getDimensionsCount             function = 61
	getDimensions                  function = 62
	getTensorTypeAndShape          function = 65
	createCPUMemoryInfo            function = 69
	allocatorFree                  function = 76
	getAllocatorWithDefaultOptions function = 78
	releaseStatus                  function = 93
	releaseSession                 function = 95
	releaseValue                   function = 96
	releaseTypeInfo                function = 98
	releaseTensorTypeAndShapeInfo  function = 99
	releaseSessionOptions          function = 100
	getAvailableProviders          function = 125
	releaseAvailableProviders      function = 126
	addSessionConfigEntry          function = 130
	appendTensorRT                 function = 170
	createTensorRTOptions          function = 171
	updateTensorRTOptions          function = 172
	releaseTensorRTOptions         function = 174
	appendCUDA                     function = 204
	createCUDAOptions              function = 205
	releaseCUDAOptions             function = 208
	appendExecutionProvider        function = 216
	addExternalInitializerFiles    function = 279 // AddExternalInitializersFromFilesInMemory
)

// types are listed by ONNXTensorElementDataType.
var types = []tensor.Type{
	1: tensor.Float32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64,
	9: tensor.Bool, 10: tensor.Float16, 11: tensor.Float64, 12: tensor.Uint32, 13: tensor.Uint64,
}

type api [addExternalInitializerFiles + 1]uintptr

func loadAPI(path string) (*api, version, error) {
	// Microsoft's builds send reports from the moment an environment exists, which is before disableTelemetryEvents can be called.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return nil, version{}, err
	}
	library, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, version{}, err
	}
	entry, err := purego.Dlsym(library, "OrtGetApiBase")
	if err != nil {
		return nil, version{}, err
	}
	var base func() *struct{ getAPI, getVersion uintptr }
	var get func(version uint32) *api
	var name func() string
	purego.RegisterFunc(&base, entry)
	purego.RegisterFunc(&get, base().getAPI)
	purego.RegisterFunc(&name, base().getVersion)
	for _, wanted := range []int{filesInMemoryVersion, apiVersion} {
		if table := get(uint32(wanted)); table != nil {
			return table, version{name(), wanted}, nil
		}
	}
	return nil, version{}, fmt.Errorf("%s is older than 1.%d", path, apiVersion)
}

// do calls a function that cannot fail.
//
//go:uintptrescapes
func (a *api) do(f function, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(a[f], args...)
	return result
}

// try calls a function that returns a status.
//
//go:uintptrescapes
func (a *api) try(f function, args ...uintptr) error {
	const notImplemented = 9
	status := a.do(f, args...)
	if status == 0 {
		return nil
	}
	defer a.do(releaseStatus, status)
	var describe func(status uintptr) string
	purego.RegisterFunc(&describe, a[getErrorMessage])
	message, number := strings.Join(strings.Fields(describe(status)), " "), syscall.EINVAL
	if strings.Contains(message, "Failed to allocate memory") || strings.Contains(message, "bad_alloc") {
		number = syscall.ENOMEM
	} else if int32(a.do(getErrorCode, status)) == notImplemented {
		number = syscall.ENOTSUP
	}
	return errno.New(number, "%s", message)
}

// get calls a function whose last argument takes a handle or a number.
//
//go:uintptrescapes
func (a *api) get(f function, args ...uintptr) (uintptr, error) {
	var pinned runtime.Pinner
	defer pinned.Unpin()
	out := new(uintptr)
	pinned.Pin(out)
	err := a.try(f, append(args, uintptr(unsafe.Pointer(out)))...)
	return *out, err
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func goString(p *byte) string { return unix.BytePtrToString(p) }
