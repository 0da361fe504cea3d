package self

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

// children lists the task's own children, oldest first.
func (c *call) children() (any, error) {
	tasks, err := c.Tasks.Descendants(c.task.ID)
	return slices.DeleteFunc(tasks, func(t api.Task) bool { return t.StartedBy != c.task.ID }), err
}

func (c *call) startChild() (_ any, err error) {
	if c.id, err = c.startOrFindChild(); err != nil {
		return nil, err
	}
	return c.child()
}

// findChild also lets a fork see the children that its VM remembers.
func (c *call) findChild() (*taskstore.Handle, error) {
	h, err := c.Tasks.Get(c.id)
	if at := c.guest.Position(); err != nil || h.Snapshot().StartedBy != c.task.ID && !at.Knows(c.id) {
		return nil, fmt.Errorf("this task's child %s: %w", c.id, store.ErrNotFound)
	}
	return h, nil
}

func (c *call) child() (any, error) {
	h, err := c.findChild()
	if err != nil {
		return nil, err
	}
	if c.HTTP.URL.Query().Has("wait") {
		err = c.await(h)
	}
	return c.Tasks.Shown(new(h.Snapshot())), err
}

// await lets the VM be parked until a child ends. A child that has no VM may need this one's
// room, so the wait then counts as having lasted long enough to be parked at once.
func (c *call) await(child *taskstore.Handle) error {
	began := time.Now()
	var since time.Time
	done := func() {}
	defer func() { done() }()
	for {
		changed := c.Tasks.Changed()
		r, from := child.Snapshot(), began
		if !r.HasVM {
			from = time.Unix(0, 0)
		}
		if r.State.Ended() {
			return nil
		}
		if !from.Equal(since) {
			done()
			since, done = from, c.WaitFor(c.id, from)
		}
		if err := notify.Wait(c.ctx, changed); err != nil {
			return err
		}
	}
}

func (c *call) cancelChild() (any, error) {
	h, err := c.findChild()
	if err != nil {
		return nil, err
	}
	if h.Snapshot().StartedBy != c.task.ID {
		return nil, errkind.Conflict("child %s belongs to the task that this one was forked from", c.id)
	}
	failed := make(chan error, 1)
	go func() { // a command within the store's Exclusive may be waiting for this request to end
		_, err := c.Queue.Cancel(taskstore.Principal{Name: "task " + c.task.ID}, c.id)
		failed <- err
	}()
	select {
	case err = <-failed:
	case <-c.ctx.Done():
		err = context.Cause(c.ctx)
	}
	return c.Tasks.Shown(new(h.Snapshot())), err
}

// childOutput sends one of a child's streams as far as it goes, or a tar of its /out.
func (c *call) childOutput() (any, error) {
	if _, err := c.findChild(); err != nil {
		return nil, err
	}
	part := path.Base(path.Clean(c.HTTP.URL.Path))
	return streamed(func(w io.Writer) error {
		if part == "outputs" {
			return c.Tasks.Outputs(c.id, w)
		}
		return c.Events.Follow(c.ctx, c.id, events.Watch{Log: true}, func(event api.Event) (err error) {
			if event.Stream == part {
				_, err = w.Write(event.Data)
			} else if event.Stream == api.Note && part == api.Stderr {
				_, err = fmt.Fprintf(w, "hutch: %s\n", event.Data)
			}
			return err
		})
	}), nil
}
