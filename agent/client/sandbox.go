package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/hutch/hutch/internal/api"
)

// StartSandbox starts spec as a sandbox, and returns it once it takes commands. Its steps, if it has any, set it up.
// It is tethered to ctx, so it is cancelled unless Close comes before the end of ctx or of this process.
func (c *Client) StartSandbox(ctx context.Context, spec Spec, lent ...Secret) (Task, error) {
	spec.Sandbox = true
	started, err := c.Start(ctx, &spec, lent...)
	if err != nil {
		return started, err
	}
	if err := c.Tether(ctx, started.ID); err != nil {
		_, endErr := c.End(context.WithoutCancel(ctx), started.ID)
		return started, errors.Join(err, endErr)
	}
	return c.AwaitReady(ctx, started.ID)
}

var errReady = errors.New("the sandbox is ready")

// AwaitReady returns a sandbox once it takes commands, as after a rewind. It fails if the sandbox ends first.
func (c *Client) AwaitReady(ctx context.Context, id string) (Task, error) {
	last, err := c.follow(ctx, api.Path("/tasks/%s/events?follow=1", id), func(event Event) error {
		if event.Task != nil && event.Task.Ready {
			return errReady
		}
		return nil
	})
	switch {
	case errors.Is(err, errReady):
		return last, nil
	case err == nil:
		return last, fmt.Errorf("sandbox %s has ended with exit code %d (see hutch show %[1]s)", last.ID, *last.ExitCode)
	}
	return last, err
}

// Close ends a sandbox whose work is done, and leaves its proposals to be decided. The task says whether it has succeeded.
func (c *Client) Close(ctx context.Context, id string) (Task, error) {
	return call[Task](ctx, c, http.MethodPost, api.Path("/tasks/%s/close", id), nil)
}
