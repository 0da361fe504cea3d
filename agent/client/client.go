// Package client calls a hutch node on the same machine. The node knows the
// caller by its uid, and gives it the roles that hutch.yaml does.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/task"
)

// The API's messages. docs/openapi.yaml describes their fields.
type (
	Spec       = task.Spec
	Step       = task.Step
	Command    = task.Command
	Grant      = grant.Rule
	Secret     = api.Secret
	Binding    = api.Binding
	Task       = api.Task
	Event      = api.Event
	Checkpoint = api.Checkpoint
	Restored   = api.Restored
	Proposal   = api.Proposal
	// Error is a call that the node refused, or could not finish.
	Error = api.Error
)

// Options are all optional.
type Options struct {
	// Home is the node's state folder. Without it, the node is the one that the hutch command would use.
	Home string
	// Binary is the hutch command. With it, a call that finds no node starts one, as that command does.
	Binary string
	// Notify gets a line for each copy that leaves files out. Without it, the line goes to standard error.
	Notify func(line string)
}

// Client is safe for concurrent use. It never sends a call twice.
type Client struct {
	node   *api.Client
	notify func(line string)
}

// New returns a client, without connecting.
func New(options Options) *Client {
	c := &Client{node: api.NewClient(options.dial), notify: options.Notify}
	if c.notify == nil {
		c.notify = func(line string) { fmt.Fprintln(os.Stderr, "hutch:", line) }
	}
	return c
}

func (o Options) dial(ctx context.Context) (conn net.Conn, err error) {
	dir := home.Dir(o.Home)
	if dir == "" {
		if dir, err = home.Find(); err != nil {
			return nil, err
		}
	}
	conn, err = dir.Dial(ctx)
	if o.Binary != "" && (errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED)) {
		start := exec.CommandContext(ctx, o.Binary, "ps")
		start.Env = append(os.Environ(), "HUTCH_HOME="+string(dir))
		if said, err := start.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("start a node: %w: %s", err, said)
		}
		conn, err = dir.Dial(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("reach the node in %s: %w (start it with hutch serve)", dir, err)
	}
	return conn, nil
}

// Call is any route of the API, by its path after /v1. It sends in as JSON, and decodes the answer into out; either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	return c.node.Call(ctx, method, path, in, out)
}

func call[Answer any](ctx context.Context, c *Client, method, path string, in any) (answer Answer, err error) {
	err = c.Call(ctx, method, path, in, &answer)
	return answer, err
}

// Proposals lists those that wait for a person, or to be sent.
func (c *Client) Proposals(ctx context.Context) ([]Proposal, error) {
	return call[[]Proposal](ctx, c, http.MethodGet, "/proposals", nil)
}

// ProposalsOf lists all the proposals of a task and of its children, without their previews.
func (c *Client) ProposalsOf(ctx context.Context, id string) ([]Proposal, error) {
	return call[[]Proposal](ctx, c, http.MethodGet, api.Path("/tasks/%s/proposals", id), nil)
}

// Approve votes for a proposal as it was read: the node refuses if it has changed since.
func (c *Client) Approve(ctx context.Context, p Proposal) (Proposal, error) {
	return call[Proposal](ctx, c, http.MethodPost, "/decisions", p.Decide(api.Approve, ""))
}

// Deny refuses a proposal. Its task is told the reason.
func (c *Client) Deny(ctx context.Context, p Proposal, reason string) (Proposal, error) {
	return call[Proposal](ctx, c, http.MethodPost, "/decisions", p.Decide(api.Deny, reason))
}
