package gate

import (
	"context"
	"net/http"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// Services is what a Host can add to the gate. Each service checks its own grants, and audits its own calls.
type Services interface {
	// Service returns what answers for a name under .hutch, or nil.
	Service(host string) Service
	// Stream returns what serves a kind of stream, or nil.
	Stream(kind channel.Kind) func(*channel.Stream) error
}

// Service answers a request on the node itself. The gate sends the reply, and closes its body.
type Service func(context.Context, ServiceCall) *http.Response

// ServiceCall is a task's request to a Service.
type ServiceCall struct {
	channel.Request
	HTTP *http.Request
	// WaitFor marks the request as waiting for a task or a proposal until done is
	// called, so that the VM can be parked once approvals.hold has passed since then.
	WaitFor func(id string, since time.Time) (done func())
}

func (s *Session) service(host string) Service {
	if services, ok := s.host.(Services); ok {
		return services.Service(host)
	}
	return nil
}

func (s *Session) serveOther(stream *channel.Stream) error {
	if services, ok := s.host.(Services); ok {
		if serve := services.Stream(stream.Kind()); serve != nil {
			return serve(stream)
		}
	}
	return channel.ErrUnknownKind(stream.Kind())
}
