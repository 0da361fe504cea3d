package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/client"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/notify"
)

const (
	maxCommands = 32 // of one sandbox, whose end the client has not yet been told
	maxScript   = 128<<10 - 1
	maxWait     = time.Hour
)

// command outlives the call that started it.
type command struct {
	// Set by runCommand.
	number  int
	kill    context.CancelFunc
	changed notify.Signal

	mu             sync.Mutex
	stdout, stderr output
	proposals      []proposal // those that it has waited for
	unreported     bool       // one of them asks, and the client has not been told
	ended          bool
	code           int
	err            error
}

type waiting struct {
	WaitSeconds *uint32 `json:"wait_seconds,omitempty" jsonschema:"how long this call may wait; 45 by default"`
}

type commandLine struct {
	inSandbox
	Command string `json:"command" jsonschema:"run by /bin/sh -c, with no input"`
	waiting
}

type inCommand struct {
	inSandbox
	CommandID int `json:"command_id" jsonschema:"from run_command"`
}

type commandWait struct {
	inCommand
	waiting
}

type progress struct {
	Status    string     `json:"status" jsonschema:"exited, running, awaiting_approval or killed"`
	ExitCode  *int       `json:"exit_code,omitempty"`
	Stdout    string     `json:"stdout"`
	Stderr    string     `json:"stderr"`
	CommandID int        `json:"command_id,omitempty" jsonschema:"for wait_command, while the command goes on"`
	Proposals []proposal `json:"proposals,omitempty" jsonschema:"the writes that have held it up"`
	Note      string     `json:"note,omitempty"`
}

func (s *server) runCommand(ctx context.Context, in commandLine) (progress, error) {
	if strings.TrimSpace(in.Command) == "" || strings.Contains(in.Command, "\x00") || len(in.Command) > maxScript {
		return progress{}, errors.New("give a command, with no NUL and under 128KiB (put more in a file, with write_file)")
	}
	box, err := s.ready(ctx, in.Sandbox)
	if err != nil {
		return progress{}, err
	}
	running, kill := context.WithCancel(context.Background())
	c := &command{kill: kill}
	if err := box.add(c); err != nil {
		kill()
		return progress{}, err
	}
	go func() {
		defer kill()
		code, err := s.node.Exec(running, box.id, []string{"/bin/sh", "-c", in.Command}, c.take)
		if err != nil && running.Err() != nil {
			err = context.Canceled
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.ended, c.code, c.err = true, code, err
		c.changed.Raise()
	}()
	out, err := box.await(ctx, c, in.waiting)
	if ctx.Err() != nil { // the client will never know its number
		kill()
		box.remove(c)
	}
	return out, err
}

func (s *server) waitCommand(ctx context.Context, in commandWait) (progress, error) {
	box, c, err := s.findCommand(in.inCommand)
	if err != nil {
		return progress{}, err
	}
	return box.await(ctx, c, in.waiting)
}

func (s *server) killCommand(ctx context.Context, in inCommand) (progress, error) {
	box, c, err := s.findCommand(in)
	if err != nil {
		return progress{}, err
	}
	c.kill()
	c.mu.Lock()
	c.unreported = false // so that await waits for its end
	c.mu.Unlock()
	return box.await(ctx, c, waiting{})
}

func (s *server) findCommand(in inCommand) (*sandbox, *command, error) {
	box, err := s.find(in.Sandbox)
	if err != nil {
		return nil, nil, err
	}
	box.mu.Lock()
	defer box.mu.Unlock()
	if c := box.commands[in.CommandID]; c != nil {
		return box, c, nil
	}
	return nil, nil, fmt.Errorf("there is no command %d: its end was reported, or the sandbox was rewound or destroyed", in.CommandID)
}

func (box *sandbox) add(c *command) error {
	box.mu.Lock()
	defer box.mu.Unlock()
	if len(box.commands) >= maxCommands {
		return fmt.Errorf("the sandbox has %d commands under way (finish some with wait_command or kill_command)", maxCommands)
	}
	box.started++
	c.number, box.commands[box.started] = box.started, c
	return nil
}

func (box *sandbox) remove(c *command) {
	box.mu.Lock()
	defer box.mu.Unlock()
	delete(box.commands, c.number)
}

func (c *command) take(event client.Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch p := event.Proposal; {
	case p != nil && p.Approvers > 0:
		const maxShown = 100
		at := slices.IndexFunc(c.proposals, func(old proposal) bool { return old.ID == p.ID })
		if at < 0 {
			c.proposals = append(c.proposals[max(len(c.proposals)-maxShown+1, 0):], proposal{})
			at = len(c.proposals) - 1
		}
		c.unreported, c.proposals[at] = c.unreported || p.State.Asks() && p.State != c.proposals[at].State, summarize(p)
		c.changed.Raise()
	case event.Stream == api.Stdout:
		c.stdout.add(event.Data)
	case event.Stream == api.Stderr:
		c.stderr.add(event.Data)
	case event.Stream == api.Note:
		c.stderr.add(fmt.Appendf(nil, "hutch: %s\n", event.Data))
	}
	return nil
}

// await reports on a command once it has ended, once it needs a person, or when the wait is over.
func (box *sandbox) await(ctx context.Context, c *command, w waiting) (progress, error) {
	wait := callTimeout
	if w.WaitSeconds != nil {
		wait = min(time.Duration(*w.WaitSeconds)*time.Second, maxWait)
	}
	for over := time.After(wait); over != nil; {
		c.mu.Lock()
		done, changed := c.ended || c.unreported && c.asks(), c.changed.Next()
		c.mu.Unlock()
		if done {
			break
		}
		select {
		case <-changed:
		case <-over:
			over = nil
		case <-ctx.Done():
			return progress{}, ctx.Err()
		}
	}
	out, err := c.report()
	if out.CommandID == 0 {
		box.remove(c)
	}
	return out, err
}

// asks must be called with mu held.
func (c *command) asks() bool {
	return slices.ContainsFunc(c.proposals, func(p proposal) bool { return p.State.Asks() })
}

func (c *command) report() (progress, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := progress{Stdout: c.stdout.take(), Stderr: c.stderr.take(), Proposals: slices.Clone(c.proposals)}
	c.unreported = false
	switch {
	case !c.ended && c.asks():
		out.Status, out.CommandID = "awaiting_approval", c.number
		out.Note = "A person must approve or deny this write, with hutch approve ID or in the console. " +
			"Tell the user, and call wait_command; do not send it again."
	case !c.ended:
		out.Status, out.CommandID = "running", c.number
	case errors.Is(c.err, context.Canceled):
		out.Status = "killed"
	case c.err != nil:
		return progress{}, fmt.Errorf("%w\n%s%s", c.err, out.Stdout, out.Stderr)
	default:
		out.Status, out.ExitCode = "exited", new(c.code)
	}
	return out, nil
}
