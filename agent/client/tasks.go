package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/transfer"
	"github.com/hutch/hutch/internal/units"
)

// ParseSpec reads a task file. Its name is for the errors.
func ParseSpec(name string, content []byte) (*Spec, error) { return task.Parse(name, content) }

// Start queues a task, with secrets that are lent for this run. It reads spec.Inputs from this
// machine, without what a folder's .gitignore and .hutchignore name.
func (c *Client) Start(ctx context.Context, spec *Spec, lent ...Secret) (started Task, err error) {
	pack, err := transfer.Inputs{Paths: spec.Inputs, Notify: c.notify}.Packer()
	if err != nil {
		return started, err
	}
	err = c.node.Upload(ctx, http.MethodPost, "/tasks", api.Submission{Spec: *spec, Secrets: lent}, pack, &started)
	return started, err
}

// Task returns one by its id, the start of that, or its name. So do all methods that take an id.
func (c *Client) Task(ctx context.Context, id string) (Task, error) {
	return call[Task](ctx, c, http.MethodGet, api.Path("/tasks/%s", id), nil)
}

// Tasks lists the live tasks, and up to ended of the others, newest first.
func (c *Client) Tasks(ctx context.Context, ended int) ([]Task, error) {
	return call[[]Task](ctx, c, http.MethodGet, fmt.Sprint("/tasks?last=", ended), nil)
}

// Follow gives visit a task's log from its start, its states and its proposals, until the task ends or visit fails.
func (c *Client) Follow(ctx context.Context, id string, visit func(Event) error) (Task, error) {
	return c.follow(ctx, api.Path("/tasks/%s/events?follow=1&log=1", id), visit)
}

// Wait returns a task once it has ended.
func (c *Client) Wait(ctx context.Context, id string) (Task, error) {
	return c.follow(ctx, api.Path("/tasks/%s/events?follow=1", id), func(Event) error { return nil })
}

func (c *Client) follow(ctx context.Context, path string, visit func(Event) error) (last Task, err error) {
	err = c.events(ctx, http.MethodGet, path, nil, func(event Event) error {
		if event.Task != nil {
			last = *event.Task
		}
		return visit(event)
	})
	if err == nil && !last.State.Ended() {
		err = api.ErrNodeGone
	}
	return last, err
}

func (c *Client) events(ctx context.Context, method, path string, in any, visit func(Event) error) error {
	body, err := c.node.Open(ctx, method, path, in, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return api.Events(body, visit)
}

// Exec runs a command in a running task, and returns its exit code. visit gets its
// output, and the proposals that hold it up. The end of ctx kills the command.
func (c *Client) Exec(ctx context.Context, id string, args []string, visit func(Event) error) (int, error) {
	return c.ExecWith(ctx, id, args, ExecOptions{}, visit)
}

// ExecOptions are all optional.
type ExecOptions struct {
	Cwd     string            // a relative one starts from /task
	Env     map[string]string // laid over the task's
	Timeout time.Duration     // after which the command is killed, with exit code 124
}

// ExecWith is Exec with options.
func (c *Client) ExecWith(ctx context.Context, id string, args []string, options ExecOptions, visit func(Event) error) (int, error) {
	request := api.Exec{Args: args, Cwd: options.Cwd, Env: options.Env, Timeout: units.Duration(options.Timeout)}
	var code *int
	err := c.events(ctx, http.MethodPost, api.Path("/tasks/%s/exec", id), request, func(event Event) error {
		if event.ExitCode != nil {
			code = event.ExitCode
			return nil
		}
		return visit(event)
	})
	if code == nil {
		if err == nil {
			err = api.ErrNodeGone
		}
		return api.ExitHutch, err
	}
	return *code, err
}

// Cancel ends a task and its children, and withdraws their proposals.
func (c *Client) Cancel(ctx context.Context, id string) (Task, error) {
	return call[Task](ctx, c, http.MethodPost, api.Path("/tasks/%s/cancel", id), nil)
}

// End is Cancel that leaves the proposals to be decided.
func (c *Client) End(ctx context.Context, id string) (Task, error) {
	return call[Task](ctx, c, http.MethodPost, api.Path("/tasks/%s/end", id), nil)
}

// Tether keeps a task ready for Exec, and has the node End it when ctx or this process ends.
func (c *Client) Tether(ctx context.Context, id string) error {
	held, err := c.node.Open(ctx, http.MethodPost, api.Path("/tasks/%s/tether", id), nil, nil)
	if err == nil {
		go func() {
			_, _ = io.Copy(io.Discard, held)
			held.Close()
		}()
	}
	return err
}

// Checkpoint saves a running task under a name.
func (c *Client) Checkpoint(ctx context.Context, id, name string) error {
	return c.Call(ctx, http.MethodPost, api.Path("/tasks/%s/checkpoints?name=%s", id, name), nil, nil)
}

// Checkpoints lists a task's checkpoints, oldest first.
func (c *Client) Checkpoints(ctx context.Context, id string) ([]Checkpoint, error) {
	return call[[]Checkpoint](ctx, c, http.MethodGet, api.Path("/tasks/%s/checkpoints", id), nil)
}

// Rewind takes a task back to a checkpoint, and lets it go on.
func (c *Client) Rewind(ctx context.Context, id, checkpoint string) (Restored, error) {
	if checkpoint == "" {
		return Restored{}, errors.New("name the checkpoint to go back to (0 is the task's start)")
	}
	return call[Restored](ctx, c, http.MethodPost, api.Path("/tasks/%s/rewind", id), api.Restore{Checkpoint: checkpoint})
}
