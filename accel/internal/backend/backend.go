// Package backend does the worker's operations, on ONNX Runtime or on libvaccel.
package backend

import (
	"errors"
	"maps"
	"os"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/ebitengine/purego"

	"github.com/hutch/hutch/accel/internal/ipc"
	"github.com/hutch/hutch/accel/internal/libvaccel"
	"github.com/hutch/hutch/accel/internal/onnx"
	"github.com/hutch/hutch/accel/internal/vision"
	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// runner is a loaded model.
type runner interface {
	Signature() ipc.Signature
	// Run returns outputs that are good until the next Run or Close.
	Run(inputs []tensor.Tensor, outputs []string) ([]tensor.Tensor, error)
	Close()
}

type loaded struct {
	runner
	mapped   []byte // the model's file, for a back end that keeps reading it
	metadata vision.Metadata
}

// Backends holds the loaded models. It is for one goroutine at a time.
type Backends struct {
	onnx   func() (*onnx.Runtime, error)
	vaccel func() (*libvaccel.Library, error)
	models map[string]loaded
	// attached is for the next Load.
	attached attachments
}

// New loads no library yet.
func New(setup ipc.Setup) *Backends {
	return &Backends{
		onnx:   sync.OnceValues(func() (*onnx.Runtime, error) { return onnx.Open(setup.Runtime, setup.Provider, setup.Threads) }),
		vaccel: sync.OnceValues(func() (*libvaccel.Library, error) { return libvaccel.Open(setup.Vaccel) }),
		models: map[string]loaded{},
	}
}

// Do answers a request. The file is for Attach and Load.
func (b *Backends) Do(request *ipc.Request, file *os.File) (reply ipc.Reply, err error) {
	m, isLoaded := b.models[request.Model.Key]
	if request.Op != ipc.Attach {
		defer b.attached.drop()
	}
	switch {
	case request.Op == ipc.Attach:
		err = b.attached.add(request.Model.Key, request.Model.File, file)
	case request.Op == ipc.Load:
		reply.Signature, err = b.load(request.Model, file)
	case !isLoaded:
		err = errors.New("it is not loaded")
	case request.Op == ipc.Unload:
		delete(b.models, request.Model.Key)
		m.Close()
		if m.mapped != nil {
			err = syscall.Munmap(m.mapped)
		}
		returnMemory()
	case request.Op == ipc.Tensors:
		reply.Outputs, err = runTensors(m, request)
	default:
		reply, err = b.answerPicture(request)
	}
	return reply, err
}

func (b *Backends) load(use ipc.Use, file *os.File) (*ipc.Signature, error) {
	mapped, err := mapFile(file)
	if err != nil {
		return nil, err
	}
	if len(mapped) == 0 {
		return nil, errno.New(syscall.ENOEXEC, "its file is empty")
	}
	m := loaded{mapped: mapped}
	if m.runner, err = b.open(mapped, use); err != nil || use.Format == model.ONNX {
		_ = syscall.Munmap(mapped)
		m.mapped = nil
	}
	returnMemory()
	if err != nil {
		return nil, err
	}
	m.metadata = metadataOf(m.runner)
	b.models[use.Key] = m
	return new(m.Signature()), nil
}

func (b *Backends) open(stored []byte, use ipc.Use) (runner, error) {
	if use.Format == model.ONNX {
		library, err := b.onnx()
		if err != nil {
			return nil, err
		}
		own, weights, err := model.Split(stored)
		if err != nil {
			return nil, errno.New(syscall.ENOEXEC, "its file is damaged, or is %w", err)
		}
		maps.Copy(weights, b.attached.of(use.Key))
		return library.Load(own, weights, use.Engines)
	}
	library, err := b.vaccel()
	if err != nil {
		return nil, err
	}
	return library.Load(stored, use.Format)
}

// returnMemory gives the kernel what Go and the C library have freed, so that the node measures only what is in use.
func returnMemory() {
	debug.FreeOSMemory()
	if trim, err := purego.Dlsym(purego.RTLD_DEFAULT, "malloc_trim"); err == nil {
		purego.SyscallN(trim, 0)
	}
}
