package onnx

import (
	"regexp"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

// The library gives these no code of their own.
var (
	newerIR    = regexp.MustCompile(`Unsupported model IR version: (\d+), max supported IR version: (\d+)`)
	newerOpset = regexp.MustCompile(`Opset (\d+) is under development.*support for domain (\S*) is till opset (\d+)`)
)

// explainRefusal tells a model that is newer than the library from one that is damaged.
func (r *Runtime) explainRefusal(err error) error {
	if err == nil || errno.Of(err) != syscall.EINVAL {
		return err
	}
	const newer = "it is newer than ONNX Runtime %s: it has %s %s, and the runtime knows up to %s " +
		"(export it for an older opset, or name a newer runtime in infer.runtime)"
	if found := newerIR.FindStringSubmatch(err.Error()); found != nil {
		return errno.New(syscall.ENOTSUP, newer, r.version.name, "IR version", found[1], found[2])
	}
	if found := newerOpset.FindStringSubmatch(err.Error()); found != nil {
		return errno.New(syscall.ENOTSUP, newer, r.version.name, "the "+found[2]+" opset", found[1], found[3])
	}
	return errno.New(syscall.ENOEXEC, "its file is damaged, or is not a whole ONNX model that this runtime knows: %w", err)
}
