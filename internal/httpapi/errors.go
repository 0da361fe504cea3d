package httpapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/hutch/hutch/internal/store"
)

// statusError is an error that has chosen its status.
type statusError struct {
	error
	status int
}

// Errorf makes an error that is answered with a status, also when another error wraps it.
func Errorf(status int, format string, args ...any) error {
	return &statusError{fmt.Errorf(format, args...), status}
}

// StatusOf returns the status that Errorf gave an error. Without one, it is 404 for store.ErrNotFound and otherwise 503.
func StatusOf(err error) int {
	if chosen, ok := errors.AsType[*statusError](err); ok {
		return chosen.status
	}
	if errors.Is(err, store.ErrNotFound) {
		return http.StatusNotFound
	}
	return http.StatusServiceUnavailable
}
