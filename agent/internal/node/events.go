package node

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/agent/internal/api"
	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/vm/channel"
)

// Watch says which of a task's events a client wants.
type Watch struct {
	Log      bool
	Follow   bool // until the task ends
	Attached bool // the task waits rather than let this client miss output
}

func event(record channel.Record) api.Event {
	streams := map[channel.RecordType]string{channel.Stdout: api.Stdout, channel.Stderr: api.Stderr, channel.Message: api.Note}
	return api.Event{Stream: streams[record.Type], Data: record.Data}
}

// Events emits a task's log, its states and its proposals. The last event is the task.
func (n *Node) Events(ctx context.Context, id string, watch Watch, emit func(api.Event) error) error {
	j, err := n.job(id)
	if err != nil {
		return err
	}
	follower := j.log.Follow(watch.Log && watch.Attached)
	defer follower.Close()
	var told string
	proposals := proposalWatch{node: n, task: id, told: map[string]string{}}
	for {
		taskChanged := n.changed.Next()
		// The state is read first, so that all output from before the end is in the log.
		task := n.snapshot(j).Task
		var logChanged <-chan struct{}
		if watch.Log {
			if logChanged, err = follower.Read(func(record channel.Record) error { return emit(event(record)) }); err != nil {
				return err
			}
		}
		if err := proposals.emit(emit); err != nil {
			return err
		}
		if now := string(task.State) + task.Reason; now != told {
			if told, err = now, emit(api.Event{Task: &task}); err != nil {
				return err
			}
		}
		if task.State.Ended() || !watch.Follow {
			return nil
		}
		select {
		case <-taskChanged:
		case <-logChanged:
		case <-proposals.changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// proposalWatch tells of a task's open proposals, and of how each of those ends.
type proposalWatch struct {
	node    *Node
	task    string
	told    map[string]string
	changed <-chan struct{} // nil before the first look
}

func (w *proposalWatch) emit(emit func(api.Event) error) error {
	if w.changed != nil {
		select {
		case <-w.changed:
		default:
			return nil
		}
	}
	w.changed = w.node.Book.Changed()
	open, err := w.node.Book.Unsettled()
	if err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(w.told))
	for _, e := range open {
		if _, known := w.told[e.ID]; e.Task == w.task && !known {
			ids = append(ids, e.ID)
		}
	}
	for _, id := range ids {
		e, err := w.node.Book.Get(id)
		if err != nil {
			return err
		}
		if now := fmt.Sprint(e.State, e.Revision, e.Votes, e.Reason); now != w.told[id] {
			if w.told[id], err = now, emit(api.Event{Proposal: &e.Proposal}); err != nil {
				return err
			}
		}
		if !e.State.Unsent() && e.State != approval.Unknown {
			delete(w.told, id)
		}
	}
	return nil
}
