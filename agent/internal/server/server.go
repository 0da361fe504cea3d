// Package server is the node's HTTP API, on a Unix socket.
package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/notify"
)

// maxCalls bounds the calls under way. One more is refused.
const maxCalls = 1024

// Server answers for one node. Set the exported fields before Serve.
type Server struct {
	Node    node.Parts
	Version string
	Console Console
	Fleet   Fleet
	// Stop is called when an admin asks the node to stop.
	Stop func()

	peer     func(*http.Request) (uint32, error) // httpapi.PeerUID, unless a test sets it
	calls    atomic.Int64
	ended    atomic.Int64
	finished notify.Signal
}

// Serve returns once ctx has ended and the last call has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if s.peer == nil {
		s.peer = httpapi.PeerUID
	}
	mux := http.NewServeMux()
	for _, route := range s.routes() {
		mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) {
			defer s.Hold()()
			c := &call{Call: frame.Begin(w, r), body: bufio.NewReader(r.Body)}
			c.Finish(s.answer(c, route))
		})
	}
	server := httpapi.NewServer(ctx, mux)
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

func (s *Server) answer(c *call, route route) (_ any, err error) {
	if s.calls.Load() > maxCalls {
		return nil, fmt.Errorf("the node is serving %d calls already: try again", maxCalls)
	}
	c.caller, err = s.identify(c.Request, route.needs)
	if err != nil {
		return nil, err
	}
	return route.handler(c)
}

// Calls returns how many calls are under way, and how many have ended.
func (s *Server) Calls() (open, ended int64) { return s.calls.Load(), s.ended.Load() }

// Hold counts as a call under way until it is released, so that the node is not taken for idle.
func (s *Server) Hold() (release func()) {
	s.calls.Add(1)
	return sync.OnceFunc(func() {
		s.calls.Add(-1)
		s.ended.Add(1)
		s.finished.Raise()
	})
}
