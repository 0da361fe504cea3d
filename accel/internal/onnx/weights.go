package onnx

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/hutch/hutch/accel/internal/onnxfile"
	"github.com/hutch/hutch/internal/errno"
)

// link checks every path that a model names, and leaves the library none to open.
func (r *Runtime) link(model []byte, weights map[string][]byte) (onnxfile.Linked, error) {
	linked, err := onnxfile.Link(model, weights, r.version.api >= filesInMemoryVersion)
	switch {
	case err == nil:
		return linked, nil
	case errors.Is(err, onnxfile.ErrMalformed):
		return linked, errno.New(syscall.ENOEXEC, "its file is damaged, or is %w", err)
	case errors.Is(err, onnxfile.ErrTooLarge) && r.version.api < filesInMemoryVersion:
		return linked, errno.New(syscall.ENOTSUP, "%w, and ONNX Runtime %s takes them in no other way (install 1.%d or later)",
			err, r.version.name, filesInMemoryVersion)
	}
	return linked, errno.New(syscall.ENOEXEC, "%w", err)
}

// addFiles gives the library mapped files of weights. It copies what it needs while it creates the session.
func (r *Runtime) addFiles(options uintptr, files map[string][]byte) error {
	if len(files) == 0 {
		return nil
	}
	var names, contents []*byte
	var sizes []int
	for name, content := range files {
		names, contents, sizes = append(names, cString(name)), append(contents, &content[0]), append(sizes, len(content))
	}
	return r.try(addExternalInitializerFiles, options,
		uintptr(unsafe.Pointer(&names[0])), uintptr(unsafe.Pointer(&contents[0])), uintptr(unsafe.Pointer(&sizes[0])), uintptr(len(files)))
}
