package node

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
)

// parse turns a task file into JSON, so that guests need no YAML.
func (c *selfCall) parse() (any, error) {
	if c.BodyLost {
		return nil, errCutOff
	}
	done, err := c.awaitDescribing(c.ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	content, err := io.ReadAll(io.LimitReader(c.HTTP.Body, int64(c.cfg.Limits.TaskFile)+1))
	if len(content) > int(c.cfg.Limits.TaskFile) {
		err = fmt.Errorf("the task file is larger than %v (limits.task_file in hutch.yaml)", c.cfg.Limits.TaskFile)
	}
	if err != nil {
		return nil, Invalid(err)
	}
	if err := checkValues(countYAML(content), c.cfg.Limits); err != nil {
		return nil, err
	}
	spec, err := task.Parse(text.Clip(c.HTTP.URL.Query().Get("name"), 256), content)
	return spec, Invalid(err)
}

func (c *selfCall) children() (any, error) {
	tasks, err := c.node.Descendants(c.run.id)
	return slices.DeleteFunc(tasks, func(t api.Task) bool { return t.StartedBy != c.run.id }), err
}

func (c *selfCall) startChild() (_ any, err error) {
	if c.id, err = c.run.startChild(c.ctx, c.cfg, c.ServiceCall); err != nil {
		return nil, err
	}
	return c.child()
}

// findChild also lets a fork see the children that its VM remembers.
func (c *selfCall) findChild() (*job, error) {
	j, err := c.node.job(c.id)
	if at := c.where(); err != nil || c.node.snapshot(j).StartedBy != c.run.id && !at.knows(c.id) {
		return nil, fmt.Errorf("this task's child %s: %w", c.id, store.ErrNotFound)
	}
	return j, nil
}

func (c *selfCall) child() (any, error) {
	j, err := c.findChild()
	if err != nil {
		return nil, err
	}
	if c.HTTP.URL.Query().Has("wait") {
		err = c.await(j)
	}
	return c.node.snapshot(j).Task, err
}

// await lets the VM be parked until a child ends. While the child has no VM, and so may
// need this one's room, the wait counts as long over its hold.
func (c *selfCall) await(child *job) error {
	n, began := c.node, time.Now()
	var since time.Time
	done := func() {}
	defer func() { done() }()
	for {
		n.mu.Lock()
		ended, from, changed := child.State.Ended(), began, n.changed.Next()
		if child.run == nil {
			from = time.Unix(0, 0)
		}
		n.mu.Unlock()
		if ended {
			return nil
		}
		if !from.Equal(since) {
			done()
			since, done = from, c.WaitFor(c.id, from)
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

func (c *selfCall) cancelChild() (any, error) {
	j, err := c.findChild()
	if err != nil {
		return nil, err
	}
	if c.node.snapshot(j).StartedBy != c.run.id {
		return nil, conflict("child %s belongs to the task that this one was forked from", c.id)
	}
	failed := make(chan error, 1)
	go func() { // whoever holds control may be waiting for this request to end
		_, err := c.node.Cancel(Principal{Name: "task " + c.run.id}, c.id)
		failed <- err
	}()
	select {
	case err = <-failed:
	case <-c.ctx.Done():
		err = context.Cause(c.ctx)
	}
	return c.node.snapshot(j).Task, err
}

// childOutput sends one of a child's streams as far as it goes, or a tar of its /out.
func (c *selfCall) childOutput() (any, error) {
	if _, err := c.findChild(); err != nil {
		return nil, err
	}
	part := path.Base(path.Clean(c.HTTP.URL.Path))
	return streamed(func(w io.Writer) error {
		if part == "outputs" {
			return c.node.Outputs(c.id, w)
		}
		return c.node.Events(c.ctx, c.id, Watch{Log: true}, func(event api.Event) (err error) {
			if event.Stream == part {
				_, err = w.Write(event.Data)
			} else if event.Stream == api.Note && part == api.Stderr {
				_, err = fmt.Fprintf(w, "hutch: %s\n", event.Data)
			}
			return err
		})
	}), nil
}
