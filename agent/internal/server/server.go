// Package server is the node's HTTP API, on a Unix socket.
package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/image"
)

// maxCalls bounds the calls under way. One more is refused.
const maxCalls = 1024

// Server answers for one node. Set the exported fields before Serve.
type Server struct {
	Node    *node.Node
	Version string
	Console Console
	Fleet   Fleet
	// Stop is called when an admin asks the node to stop.
	Stop func()

	peer     func(*net.UnixConn) (uint32, error) // peerUID, unless a test sets it
	calls    atomic.Int64
	ended    atomic.Int64
	finished notify.Signal
}

type connKey struct{}

// Serve returns once ctx has ended and the last call has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if s.peer == nil {
		s.peer = peerUID
	}
	server := &http.Server{
		Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(listener)
	for finished := s.finished.Next(); s.calls.Load() > 0; finished = s.finished.Next() {
		<-finished
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Calls returns how many calls are under way, and how many have ended.
func (s *Server) Calls() (open, ended int64) { return s.calls.Load(), s.ended.Load() }

// call is one request, from a known principal.
type call struct {
	*Server
	caller
	w       http.ResponseWriter
	r       *http.Request
	body    *bufio.Reader
	started bool // the answer has begun
}

// handler returns a value to send as JSON, or nil if it has written its own answer or has none.
type handler func(*call) (any, error)

func (s *Server) handle(needs role, h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer s.finished.Raise()
		defer s.ended.Add(1)
		defer s.calls.Add(-1)
		// So that a refusal, or a command's output, need not wait for the end of the request.
		_ = http.NewResponseController(w).EnableFullDuplex()
		c := &call{Server: s, w: w, r: r, body: bufio.NewReader(r.Body)}
		var answer any
		err := errBusy
		if s.calls.Add(1) <= maxCalls {
			err = c.identify(needs)
		}
		if err == nil {
			answer, err = h(c)
		}
		c.finish(answer, err)
	}
}

var errBusy = fmt.Errorf("the node is serving %d calls already: try again", maxCalls)

func (c *call) finish(answer any, err error) {
	if c.started {
		if err != nil {
			c.w.Header().Set(http.TrailerPrefix+api.ErrorTrailer, text.Line(err.Error()))
		}
		return
	}
	status := http.StatusOK
	if err != nil {
		failure := &api.Error{Message: err.Error() + diskRemedy(err)}
		answer, status = failure, statusOf(err)
		if errors.Is(err, image.ErrNotFound) {
			failure.Code = api.NoImage
		}
	} else if answer == nil {
		answer = struct{}{}
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(answer)
	if err != nil {
		// Closing on a client that is still sending could hide the reason from it.
		control := http.NewResponseController(c.w)
		_ = errors.Join(control.Flush(), control.SetReadDeadline(time.Now().Add(time.Second)))
		_, _ = io.Copy(io.Discard, c.body)
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, errForbidden):
		return http.StatusForbidden
	case errors.Is(err, image.ErrNotFound):
		return http.StatusNotFound
	}
	return node.StatusOf(err)
}

// Write streams an answer, each piece at once.
func (c *call) Write(p []byte) (int, error) {
	c.started = true
	n, err := c.w.Write(p)
	return n, errors.Join(err, http.NewResponseController(c.w).Flush())
}

func (c *call) emit(event api.Event) error { return json.NewEncoder(c).Encode(event) }

func (c *call) ctx() context.Context { return c.r.Context() }

func (c *call) flag(name string) bool {
	set, _ := strconv.ParseBool(c.r.URL.Query().Get(name))
	return set
}

// decode reads the JSON value that starts the body, and the line break after it.
func (c *call) decode(into any, limit int64) error {
	limited := &io.LimitedReader{R: c.body, N: limit}
	decoder := json.NewDecoder(limited)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); limited.N == 0 {
		return node.Invalid(fmt.Errorf("the request is larger than %d bytes", limit))
	} else if err != nil {
		return node.Invalid(fmt.Errorf("the request's JSON: %w", err))
	}
	c.body = bufio.NewReader(io.MultiReader(decoder.Buffered(), c.body))
	if next, _ := c.body.Peek(1); bytes.Equal(next, []byte("\n")) {
		_, _ = c.body.Discard(1)
	}
	return nil
}

// maxMessage bounds every request's JSON but a task's.
const maxMessage = 1 << 20

// with gives a handler the request's JSON.
func with[Request any](h func(*call, Request) (any, error)) handler {
	return func(c *call) (any, error) {
		var request Request
		if err := c.decode(&request, maxMessage); err != nil {
			return nil, err
		}
		return h(c, request)
	}
}
