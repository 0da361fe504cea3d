package visit

import (
	"context"
	"fmt"
	"io"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/vm/channel"
)

// Forward keeps a running task ready for Connect. It calls ready once that is audited, and returns when ctx or the task ends.
func (v *Visitor) Forward(ctx context.Context, principal, id string, port uint16, ready func() error) error {
	if err := v.visit(ctx, principal, id, fmt.Sprint("forward port ", port), func(runner.Guest) error { return ready() }); err != nil {
		return err
	}
	v.Attend(ctx, id)
	if ctx.Err() != nil {
		return api.ErrNodeGone
	}
	return nil
}

// Connect joins a client to a server on a task's loopback, until the server has finished. It calls ready once the server has accepted.
// Only the host opens such a stream, so the guest can answer on it but can start nothing.
func (v *Visitor) Connect(ctx context.Context, principal, id string, port uint16, ready func() error, from io.Reader, to io.Writer) error {
	return v.visit(ctx, principal, id, fmt.Sprint("connect to port ", port), func(guest runner.Guest) error {
		stream, err := guest.Session().Open(ctx, channel.KindForward, channel.Port{Number: port})
		if err != nil {
			return err
		}
		defer stream.Close()
		if err := stream.Receive(&struct{}{}); err != nil {
			return errkind.Conflict("task %s: %w", id, err)
		}
		if err := ready(); err != nil {
			return err
		}
		go func() {
			if _, err := io.Copy(stream, from); err == nil {
				_ = stream.CloseWrite() // a failure shows in the other direction
			}
		}()
		_, err = io.Copy(to, stream)
		return err
	})
}
