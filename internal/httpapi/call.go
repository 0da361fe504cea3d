// Package httpapi is the frame around the HTTP handlers of the node, the hub and the console.
// A handler returns a value to send as JSON, or an error, or streams an answer of its own.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// Frame holds what differs between one API and another.
type Frame struct {
	// Explain gives the status and the body for an error. If it is nil, they are StatusOf and the error's text.
	Explain func(error) (int, api.Error)
	// Empty is sent for a handler that returns nil and has streamed nothing. If it is nil, there is no body.
	Empty any
	// Duplex lets an answer begin while the request is still arriving.
	Duplex bool
	// Abort breaks the connection when a stream fails, for clients that read no trailer, such as browsers.
	Abort bool
	// WriteTimeout bounds each write. Zero is no bound.
	WriteTimeout time.Duration
}

// Call is one request and its answer.
type Call struct {
	Request  *http.Request
	Response http.ResponseWriter
	// Streaming is set by the first Write. A handler whose stream may be empty sets it itself.
	Streaming bool

	frame   *Frame
	control *http.ResponseController
}

// Begin starts a call, which Finish must end.
func (f *Frame) Begin(w http.ResponseWriter, r *http.Request) *Call {
	c := &Call{Request: r, Response: w, frame: f, control: http.NewResponseController(w)}
	if f.Duplex {
		_ = c.control.EnableFullDuplex()
	}
	return c
}

// Context ends when the client goes or the server stops.
func (c *Call) Context() context.Context { return c.Request.Context() }

// Path returns a wildcard of the route's pattern.
func (c *Call) Path(name string) string { return c.Request.PathValue(name) }

// Query returns a parameter of the URL.
func (c *Call) Query(name string) string { return c.Request.URL.Query().Get(name) }

// Flag reports whether a parameter is true.
func (c *Call) Flag(name string) bool {
	set, _ := strconv.ParseBool(c.Query(name))
	return set
}

// Number returns a parameter, or 0 if it is missing, negative or no number.
func (c *Call) Number(name string) int64 {
	n, _ := strconv.ParseInt(c.Query(name), 10, 64)
	return max(n, 0)
}

// SetType sets the answer's content type.
func (c *Call) SetType(contentType string) { c.Response.Header().Set("Content-Type", contentType) }

// Write streams an answer. Each piece is sent at once.
func (c *Call) Write(p []byte) (int, error) {
	c.Streaming = true
	if timeout := c.frame.WriteTimeout; timeout > 0 {
		_ = c.control.SetWriteDeadline(time.Now().Add(timeout))
		defer func() { _ = c.control.SetWriteDeadline(time.Time{}) }()
	}
	n, err := c.Response.Write(p)
	return n, errors.Join(err, c.control.Flush())
}

// Finish sends what a handler returned. A stream's status has gone out already, so its error goes in a trailer.
func (c *Call) Finish(answer any, err error) {
	switch {
	case c.Streaming && err == nil:
	case c.Streaming && c.frame.Abort:
		panic(http.ErrAbortHandler) // so that a part is never taken for the whole
	case c.Streaming:
		c.Response.Header().Set(http.TrailerPrefix+api.ErrorTrailer, text.Line(err.Error()))
	case err != nil:
		c.fail(err)
	case answer != nil:
		c.send(http.StatusOK, answer)
	case c.frame.Empty != nil:
		c.send(http.StatusOK, c.frame.Empty)
	}
}

func (c *Call) fail(err error) {
	status, body := StatusOf(err), api.Error{Message: err.Error()}
	if c.frame.Explain != nil {
		status, body = c.frame.Explain(err)
	}
	c.send(status, body)
	if c.frame.Duplex {
		// Closing on a client that is still sending could hide the reason from it.
		_ = errors.Join(c.control.Flush(), c.control.SetReadDeadline(time.Now().Add(time.Second)))
		_, _ = io.Copy(io.Discard, c.Request.Body)
	}
}

func (c *Call) send(status int, value any) {
	c.Response.Header().Del("Content-Disposition") // a download may fail before its first byte
	c.SetType("application/json")
	c.Response.WriteHeader(status)
	var out io.Writer = c.Response
	if c.frame.WriteTimeout > 0 {
		out = c
	}
	_ = json.NewEncoder(out).Encode(value)
}
