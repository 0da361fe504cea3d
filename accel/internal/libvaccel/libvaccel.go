// Package libvaccel calls vAccel 0.8's host library, which it loads at run time,
// so that its plugins can run models. It is for one goroutine at a time.
package libvaccel

import (
	"syscall"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/errno"
)

// Library holds the functions that hutch calls. Each returns an errno.
type Library struct {
	initialized  func() bool
	newSession   func(session *uintptr, flags uint32) int32
	endSession   func(session uintptr) int32
	newResource  func(resource *uintptr, data *byte, size uintptr, kind int32, name string, memoryOnly bool) int32
	endResource  func(resource uintptr) int32
	register     func(resource, session uintptr) int32
	unregister   func(resource, session uintptr) int32
	classify     func(session uintptr, picture, text, name *byte, pictureSize, textSize, nameSize uintptr) int32
	detect       func(session uintptr, picture, name *byte, pictureSize, nameSize uintptr) int32
	torchLoad    func(session, resource uintptr) int32
	torchRun     func(session, resource, options uintptr, in **torchTensor, inputs int32, out **torchTensor, outputs int32) int32
	torchDelete  func(*torchTensor) int32
	tfliteLoad   func(session, resource uintptr) int32
	tfliteRun    func(session, resource uintptr, in **tfliteTensor, inputs int32, out **tfliteTensor, outputs int32, status *uint8) int32
	tfliteDelete func(*tfliteTensor) int32
	tfliteUnload func(session, resource uintptr) int32
}

// Open loads the library at path, which loads the plugins in $VACCEL_PLUGINS.
func Open(path string) (*Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, errno.New(syscall.ELIBACC, "libvaccel cannot be loaded: %w (set infer.vaccel in hutch.yaml)", err)
	}
	l, bootstrap := new(Library), (func() int32)(nil)
	for name, function := range map[string]any{
		"bootstrap": &bootstrap, "is_initialized": &l.initialized, "session_new": &l.newSession, "session_delete": &l.endSession,
		"resource_from_buf": &l.newResource, "resource_delete": &l.endResource, "resource_register": &l.register, "resource_unregister": &l.unregister,
		"image_classification": &l.classify, "image_detection": &l.detect,
		"torch_model_load": &l.torchLoad, "torch_model_run": &l.torchRun, "torch_tensor_delete": &l.torchDelete,
		"tflite_model_load": &l.tfliteLoad, "tflite_model_run": &l.tfliteRun, "tflite_tensor_delete": &l.tfliteDelete, "tflite_model_unload": &l.tfliteUnload,
	} {
		address, err := purego.Dlsym(handle, "vaccel_"+name)
		if err != nil {
			return nil, errno.New(syscall.ELIBACC, "%s has no vaccel_%s (install vAccel 0.8)", path, name)
		}
		purego.RegisterFunc(function, address)
	}
	if l.initialized() {
		return l, nil
	}
	if err := check("start (see infer.plugins in hutch.yaml)", bootstrap()); err != nil {
		return nil, errno.New(syscall.ELIBACC, "%w", err)
	}
	return l, nil
}

func check(action string, result int32) error {
	if result == 0 {
		return nil
	}
	number := syscall.Errno(max(result, -result))
	return errno.New(number, "libvaccel cannot %s: %w", action, number)
}

// Model is a session with one model registered.
type Model struct {
	*Library
	format            string
	session, resource uintptr
	loaded            bool // for the tensor calls
}

// Load hands a model to the plugin for its format. The data must stay as it is until Close.
func (l *Library) Load(data []byte, format string) (*Model, error) {
	const modelResource = 2
	m := &Model{Library: l, format: format}
	hint := map[string]uint32{model.TFLite: 0x10, model.Torch: 0x20}[format]
	name := "model" + map[string]string{model.TFLite: ".tflite", model.Torch: ".pt", model.TVM: ".so"}[format]
	if err := check("start a session (list a plugin for "+format+" under infer.plugins in hutch.yaml)", l.newSession(&m.session, hint)); err != nil {
		return nil, err
	}
	err := check("take the model", l.newResource(&m.resource, unsafe.SliceData(data), uintptr(len(data)), modelResource, name, false))
	if err == nil {
		err = check("register the model", l.register(m.resource, m.session))
	}
	if load := map[string]func(uintptr, uintptr) int32{model.Torch: l.torchLoad, model.TFLite: l.tfliteLoad}[format]; err == nil && load != nil {
		err = check("load the model", load(m.session, m.resource))
		m.loaded = err == nil
	}
	if err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Signature lists no tensors, since vAccel does not report them.
func (m *Model) Signature() ipc.Signature { return ipc.Signature{Provider: "vaccel"} }

// RunOnPicture runs the plugin's own image operation, and returns its text.
func (m *Model) RunOnPicture(op ipc.Op, picture []byte) (string, error) {
	const bufferSize = 256 << 10
	text, name := make([]byte, bufferSize), make([]byte, bufferSize)
	data, size := unsafe.SliceData(picture), uintptr(len(picture))
	var result int32
	if op == ipc.Detect {
		result = m.detect(m.session, data, &text[0], size, bufferSize)
	} else {
		result = m.classify(m.session, data, &text[0], &name[0], size, bufferSize, bufferSize)
	}
	words := unix.ByteSliceToString(text)
	if len(words) >= bufferSize-1 { // a plugin cuts its text without a word
		return "", errno.New(syscall.ENOSPC, "the plugin's result is longer than %d bytes", bufferSize)
	}
	return words, check(string(op)+" the picture", result)
}

// Close frees the model.
func (m *Model) Close() {
	if m.loaded && m.format == model.TFLite {
		m.tfliteUnload(m.session, m.resource)
	}
	if m.resource != 0 {
		m.unregister(m.resource, m.session)
		m.endResource(m.resource)
	}
	m.endSession(m.session)
}
