package diagnosis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// The bounds of an Exec.
const (
	DefaultTimeout = 2 * time.Minute
	LongestTimeout = time.Hour
	MaxOutput      = 128 << 10
	maxPieces      = 8192
	maxNotes       = 20
)

// Exec is what came of a command in a task.
type Exec struct {
	Task     string   `json:"task"`
	Fork     string   `json:"fork,omitempty"` // the task that it ran in, if the other had no VM
	ExitCode *int     `json:"exit_code"`      // nil if it was cut short
	Output   []Piece  `json:"output"`
	Omitted  int64    `json:"omitted,omitempty"` // how many further bytes it wrote
	Notes    []string `json:"notes,omitempty"`   // from the node
}

// Piece is some output, in the order that it was written.
type Piece struct {
	Stream string `json:"stream"`
	Data   []byte `json:"data"`
}

// Exec runs a command in a running task, or in a fork of any other. The timeout includes the wait for a VM.
// With an error it still returns the output so far, unless the command cannot have begun.
func (s Subject) Exec(ctx context.Context, by taskstore.Principal, task api.Task, args []string, timeout time.Duration) (*Exec, error) {
	timeout = cmp.Or(timeout, DefaultTimeout)
	if len(args) == 0 || timeout < 0 || timeout > LongestTimeout {
		return nil, fmt.Errorf("give a command to run, and a timeout of at most %v", units.Duration(LongestTimeout))
	}
	timedOut := fmt.Errorf("the command had not ended after %v, and was stopped (raise --timeout)", units.Duration(timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, timedOut)
	defer cancel()
	c := &collector{Exec: Exec{Task: task.ID, Output: []Piece{}}, room: MaxOutput}
	var err error
	if task.State == api.Running || task.State == api.Queued {
		err = s.Visits.Exec(ctx, by.Name, task.ID, api.Exec{Args: args}, slices.Values([]api.Input(nil)), c.take)
	} else {
		err = s.execInFork(ctx, by, task, args, c)
	}
	if c.ExitCode == nil && errors.Is(context.Cause(ctx), timedOut) {
		c.note(timedOut.Error())
		c.ExitCode, err = new(api.ExitTimeout), nil
	}
	if err != nil && c.Fork == "" && len(c.Output) == 0 {
		return nil, err
	}
	return &c.Exec, err
}

// execInFork leaves no fork running. One that a crash leaves fails at the node's next start, and so never runs again.
func (s Subject) execInFork(ctx context.Context, by taskstore.Principal, task api.Task, args []string, c *collector) error {
	checkpoints, _ := s.Tasks.Checkpoints(task.ID) // the fork tells if they cannot be read
	if note := api.OutdatedNote(task, checkpoints); note != "" {
		c.note(note)
	}
	fork, err := s.Queue.Fork(by, task.ID, api.Restore{Exec: &api.Exec{Args: args}})
	if err != nil {
		return err
	}
	c.Fork = fork.Task.ID
	if err = s.Events.Follow(ctx, c.Fork, events.Watch{Log: true, Follow: true, Attached: true}, c.take); err != nil {
		_, stopErr := s.Queue.Dismiss(by, c.Fork)
		return errors.Join(err, stopErr)
	}
	return nil
}

// collector keeps the start of the output, and lets the command run on for the sake of its exit code.
type collector struct {
	Exec
	room int
}

func (c *collector) take(event api.Event) error {
	switch task, p := event.Task, event.Proposal; {
	case event.ExitCode != nil:
		c.ExitCode = event.ExitCode
	case task != nil && task.State.Ended():
		c.ExitCode = task.ExitCode
		c.note(task.Reason)
	case p != nil && p.State.Asks():
		c.note(fmt.Sprintf("it made proposal %s: %s %s", p.ID, p.Method, text.Clip(p.URL, 200)))
	case event.Stream == api.Note:
		c.note(string(event.Data))
	case event.Stream != "":
		c.write(event.Stream, event.Data)
	}
	return nil
}

func (c *collector) write(stream string, data []byte) {
	last := len(c.Output) - 1
	isNew := last < 0 || c.Output[last].Stream != stream
	if isNew && len(c.Output) == maxPieces {
		c.room = 0
	}
	kept := data[:min(len(data), c.room)]
	c.room -= len(kept)
	c.Omitted += int64(len(data) - len(kept))
	switch {
	case len(kept) == 0:
	case isNew:
		c.Output = append(c.Output, Piece{stream, slices.Clone(kept)})
	default:
		c.Output[last].Data = append(c.Output[last].Data, kept...)
	}
}

// note keeps the latest, which say how it ended.
func (c *collector) note(note string) {
	if note = text.Clip(note, maxText); note != "" && !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes[max(len(c.Notes)+1-maxNotes, 0):], note)
	}
}
