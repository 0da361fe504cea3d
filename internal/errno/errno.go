// Package errno makes errors that have a message for people and an errno for C callers.
package errno

import (
	"errors"
	"fmt"
	"syscall"
)

type numbered struct {
	number  syscall.Errno
	message error
}

func (e numbered) Error() string   { return e.message.Error() }
func (e numbered) Unwrap() []error { return []error{e.number, e.message} }

// New returns an error that matches number without saying so.
func New(number syscall.Errno, format string, args ...any) error {
	return numbered{number, fmt.Errorf(format, args...)}
}

// Invalid is New for EINVAL.
func Invalid(format string, args ...any) error { return New(syscall.EINVAL, format, args...) }

// Of returns the number that New gave err, and EIO for any other error.
func Of(err error) syscall.Errno {
	if e, ok := errors.AsType[numbered](err); ok {
		return e.number
	}
	return syscall.EIO
}
