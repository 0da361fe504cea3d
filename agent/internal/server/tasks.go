package server

import (
	"bufio"
	"encoding/json"
	"io"
	"iter"
	"strconv"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/transfer"
)

func (c *call) submit() (any, error) {
	cfg, err := c.Node.Config.Current()
	if err != nil {
		return nil, err
	}
	var submission api.Submission
	if err := c.decode(&submission, 2*int64(cfg.Limits.TaskFile)+maxMessage); err != nil {
		return nil, err
	}
	return c.Node.Submit(c.ctx(), c.Principal, submission, c.body)
}

// last is how many ended things a listing is to have.
func (c *call) last() int {
	const maxListed = 10_000
	n, _ := strconv.Atoi(c.r.URL.Query().Get("last"))
	return min(n, maxListed)
}

func (c *call) listTasks() (any, error) { return c.Node.List(c.sees, c.last()) }

func (c *call) events(task api.Task) (any, error) {
	// Only its owner may hold a task up.
	watch := node.Watch{Log: c.flag("log"), Follow: c.flag("follow"), Attached: c.flag("attach") && task.Owner == c.Name}
	return nil, c.Node.Events(c.ctx(), task.ID, watch, c.emit)
}

func (c *call) checkpoints(task api.Task) (any, error) { return c.Node.Checkpoints(task.ID) }
func (c *call) cancel(task api.Task) (any, error)      { return c.Node.Cancel(c.Principal, task.ID) }
func (c *call) prune(request api.Prune) (any, error)   { return c.Node.Prune(c.Principal, request) }

func (c *call) rewind(task api.Task, request api.Restore) (any, error) {
	return c.Node.Rewind(c.Principal, task.ID, request, nil)
}

func (c *call) fork(task api.Task, request api.Restore) (any, error) {
	return c.Node.Fork(c.Principal, task.ID, request)
}

func (c *call) exec(task api.Task, request api.Exec) (any, error) {
	return nil, c.Node.Exec(c.ctx(), c.Principal, task.ID, request, c.inputs(), c.emit)
}

func (c *call) input(task api.Task) (any, error) {
	return nil, c.Node.Input(c.ctx(), task.ID, c.inputs())
}

// inputs end with the body, or at its first line that is not one.
func (c *call) inputs() iter.Seq[api.Input] {
	return func(yield func(api.Input) bool) {
		for lines := bufio.NewScanner(c.body); lines.Scan(); {
			var input api.Input
			if json.Unmarshal(lines.Bytes(), &input) != nil || !yield(input) {
				return
			}
		}
	}
}

func (c *call) outputs(task api.Task) (any, error) {
	return nil, transfer.Send(c, "", func(w io.Writer, _ transfer.Dropped) error { return c.Node.Outputs(task.ID, w) })
}

func (c *call) copyFrom(task api.Task) (any, error) {
	source := c.r.URL.Query().Get("path")
	return nil, transfer.Send(c, source, func(w io.Writer, dropped transfer.Dropped) error {
		return c.Node.CopyFrom(c.ctx(), c.Principal, task.ID, source, w, dropped)
	})
}

func (c *call) copyTo(task api.Task) (any, error) {
	return nil, c.Node.CopyTo(c.ctx(), c.Principal, task.ID, c.r.URL.Query().Get("path"), c.flag("rename"), c.body)
}

func (c *call) lend(task api.Task, secrets []api.Secret) (any, error) {
	return nil, c.Node.Lend(task.ID, secrets)
}

func (c *call) grant(task api.Task, request api.AddedGrant) (any, error) {
	return nil, c.Node.Grant(c.Principal, task.ID, request)
}

func (c *call) commitImage(task api.Task) (any, error) {
	return c.Node.CommitImage(c.ctx(), c.Principal, task.ID, c.r.URL.Query().Get("name"))
}
