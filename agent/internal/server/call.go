package server

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"syscall"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/vm/image"
)

// frame is duplex so that a refusal, or a command's output, need not wait for the end of the request.
var frame = httpapi.Frame{Explain: explain, Empty: struct{}{}, Duplex: true}

func explain(err error) (int, api.Error) {
	body := api.Error{Message: err.Error() + diskRemedy(err)}
	switch {
	case errors.Is(err, errForbidden):
		return http.StatusForbidden, body
	case errors.Is(err, image.ErrNotFound):
		body.Code = api.NoImage
		return http.StatusNotFound, body
	}
	return errkind.HTTPStatus(err), body
}

// diskRemedy is the advice to add to a failure of the node's disk. Any call can meet one.
func diskRemedy(err error) string {
	switch {
	case strings.Contains(err.Error(), "disk)"): // the audit log has given its own
		return ""
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return " (the node's disk is full: free some space)"
	case errors.Is(err, syscall.EROFS), errors.Is(err, syscall.EIO):
		return " (the node's disk takes no writes: see dmesg, and check or replace it)"
	}
	return ""
}

// call is one request, from a known principal.
type call struct {
	*httpapi.Call
	caller
	body *bufio.Reader // what decode has not yet read of the request
}

func (c *call) emit(event api.Event) error { return json.NewEncoder(c).Encode(event) }

// last is how many ended tasks or proposals a listing should include.
func (c *call) last() int {
	const maxListed = 10_000
	return int(min(c.Number("last"), maxListed))
}

// inputs yields the body's lines, up to the first that is not an api.Input.
func (c *call) inputs() iter.Seq[api.Input] {
	return func(yield func(api.Input) bool) {
		for lines := bufio.NewScanner(c.body); lines.Scan(); {
			var input api.Input
			if json.Unmarshal(lines.Bytes(), &input) != nil || !yield(input) {
				return
			}
		}
	}
}

// decode reads the JSON value that starts the body, and the line break after it.
func (c *call) decode(into any, limit int64) error {
	limited := &io.LimitedReader{R: c.body, N: limit}
	decoder := json.NewDecoder(limited)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if limited.N == 0 {
		return errkind.Invalid(fmt.Errorf("the request is larger than %d bytes", limit))
	}
	if err != nil {
		return errkind.Invalid(fmt.Errorf("the request's JSON: %w", err))
	}
	c.body = bufio.NewReader(io.MultiReader(decoder.Buffered(), c.body))
	if next, _ := c.body.Peek(1); bytes.Equal(next, []byte("\n")) {
		_, _ = c.body.Discard(1)
	}
	return nil
}

// maxMessage bounds every request's JSON but a task's.
const maxMessage = 1 << 20

// withJSON gives a handler the request's JSON.
func withJSON[Request any](h func(*call, Request) (any, error)) handler {
	return func(c *call) (any, error) {
		var request Request
		if err := c.decode(&request, maxMessage); err != nil {
			return nil, err
		}
		return h(c, request)
	}
}
