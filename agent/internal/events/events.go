// Package events tells a client what a task is doing: its output, its states, and the proposals that it waits for.
package events

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/vm/channel"
)

// Feed is safe for concurrent use.
type Feed struct {
	Tasks     *taskstore.Store
	Proposals *approval.Store
}

// Watch says which of a task's events a client wants.
type Watch struct {
	Log      bool
	Follow   bool // until the task ends
	Attached bool // the task waits rather than let this client miss output
}

// Of is a record of a log as clients see it.
func Of(record channel.Record) api.Event {
	streams := map[channel.RecordType]string{channel.Stdout: api.Stdout, channel.Stderr: api.Stderr, channel.Message: api.Note}
	return api.Event{Stream: streams[record.Type], Data: record.Data}
}

// Follow emits a task's log, its states, and its own and its children's proposals. The last event is the task.
func (f *Feed) Follow(ctx context.Context, id string, watch Watch, emit func(api.Event) error) error {
	h, err := f.Tasks.Get(id)
	if err != nil {
		return err
	}
	follower := h.Log.Follow(watch.Log && watch.Attached)
	defer follower.Close()
	var told string
	proposals := proposalWatch{feed: f, concerns: func(e approval.Summary) bool { return f.Tasks.Under(e.Task, id) }, told: map[string]string{}}
	for {
		taskChanged := f.Tasks.Changed()
		// The state is read first, so that all output from before the end is in the log.
		task := f.Tasks.Shown(new(h.Snapshot()))
		var logChanged <-chan struct{}
		if watch.Log {
			if logChanged, err = follower.Read(func(record channel.Record) error { return emit(Of(record)) }); err != nil {
				return err
			}
		}
		if err := proposals.emit(emit); err != nil {
			return err
		}
		if now := progress(task); now != told {
			told, err = now, emit(api.Event{Task: &task})
			if err != nil {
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

// progress is the part of a task whose changes are events.
func progress(task api.Task) string {
	now := string(task.State) + task.Reason
	if task.State == api.Running {
		now += fmt.Sprint(slices.IndexFunc(task.Steps, func(step api.Step) bool { return step.State == api.Running }), task.Ready)
	}
	return now
}

// Awaited emits the proposals that a VM begins to wait for, itself or through a child, until ctx ends. It leaves out those in before.
func (f *Feed) Awaited(ctx context.Context, session *gate.Session, before gate.Waiting, emit func(api.Event) error) {
	var awaited []string
	proposals := proposalWatch{feed: f, told: map[string]string{}, concerns: func(e approval.Summary) bool {
		return slices.Contains(awaited, e.ID) || f.Tasks.Under(e.Task, awaited...)
	}}
	for {
		waiting, changed := session.Waiting()
		// An older wait that has ended is forgotten, since a retry waits for the same proposal.
		var older []string
		for _, id := range before.Proposals {
			if at := slices.Index(waiting.Proposals, id); at >= 0 {
				older, waiting.Proposals = append(older, id), slices.Delete(waiting.Proposals, at, at+1)
			}
		}
		before.Proposals = older
		if !slices.Equal(awaited, waiting.Proposals) {
			awaited, proposals.changed = waiting.Proposals, nil
		}
		if len(awaited)+len(proposals.told) == 0 {
			proposals.changed = nil
		} else if proposals.emit(emit) != nil {
			return
		}
		select {
		case <-changed:
		case <-proposals.changed:
		case <-ctx.Done():
			proposals.changed = nil
			if len(proposals.told) > 0 {
				_ = proposals.emit(emit) // a decision may be what ended the command
			}
			return
		}
	}
}

// proposalWatch tells of some open proposals, and of how each of those ends.
type proposalWatch struct {
	feed     *Feed
	concerns func(approval.Summary) bool
	told     map[string]string
	changed  <-chan struct{} // nil before the first look
}

func (w *proposalWatch) emit(emit func(api.Event) error) error {
	if w.changed != nil {
		select {
		case <-w.changed:
		default:
			return nil
		}
	}
	w.changed = w.feed.Proposals.Changed()
	open, err := w.feed.Proposals.ListOpen()
	if err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(w.told))
	for _, e := range open {
		if _, known := w.told[e.ID]; !known && w.concerns(e) {
			ids = append(ids, e.ID)
		}
	}
	for _, id := range ids {
		e, err := w.feed.Proposals.Get(id)
		if err != nil {
			return err
		}
		if now := fmt.Sprint(e.State, e.Revision, e.Votes, e.Reason); now != w.told[id] {
			w.told[id], err = now, emit(api.Event{Proposal: &e.Proposal})
			if err != nil {
				return err
			}
		}
		if !e.State.Unsent() && e.State != api.Unknown {
			delete(w.told, id)
		}
	}
	return nil
}
