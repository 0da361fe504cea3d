// Package errkind marks the errors that are the caller's to mend, so that an API can choose their status.
package errkind

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/store"
)

// The kinds, beside store.ErrNotFound.
var (
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("not in this state")
)

// marked is an error that matches a sentinel without saying so.
type marked struct{ err, mark error }

func (m marked) Error() string { return m.err.Error() }

func (m marked) Unwrap() []error { return []error{m.err, m.mark} }

// Invalid marks err, unless it is nil, as ErrInvalid.
func Invalid(err error) error {
	if err == nil {
		return nil
	}
	return marked{err, ErrInvalid}
}

// Conflict is an error that matches ErrConflict.
func Conflict(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...), ErrConflict}
}

// NotFound marks err as store.ErrNotFound.
func NotFound(err error) error { return marked{err, store.ErrNotFound} }

// HTTPStatus is the status for the outcome of a call on the node.
func HTTPStatus(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, store.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, ErrConflict), errors.Is(err, approval.ErrConflict):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}
