// Package nodeevents queues a node's own events for its webhooks. It stores nothing while no webhook asks for any.
package nodeevents

import (
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/webhook"
)

var _ = store.Holds[api.NodeEvent](store.Declare(eventlog.Bucket))

// MaxBytes bounds the events that wait. Past it the oldest go, and a webhook that lacks them is told of the gap.
const MaxBytes = 8 << 20

const problemsKey = "told-problems"

// Queue is safe for concurrent use.
type Queue struct {
	Config *config.File
	DB     *audit.DB
}

// wants goes by the webhooks that were last in use while hutch.yaml is broken.
func (q Queue) wants(tx *bolt.Tx, e *api.NodeEvent) bool {
	cfg, err := q.Config.Current()
	if err != nil {
		return webhook.InUse(tx)
	}
	return cfg.Console.Takes(e)
}

func (q Queue) add(tx *bolt.Tx, e api.NodeEvent) error {
	e.Node = q.Config.OrDefault().Name
	_, err := eventlog.Add(tx, e)
	excess := eventlog.Bytes(tx) - MaxBytes
	return errors.Join(err, eventlog.DropOldest(tx, func(_ api.NodeEvent, size int64) bool {
		goes := excess > 0
		excess -= size
		return goes
	}))
}

// TaskEnded adds to the commit that ends a task. The event has the result, so it outlasts the task's files.
func (q Queue) TaskEnded(tx *bolt.Tx, tasks *taskstore.Store, r *taskstore.Record) error {
	e := api.NodeEvent{Kind: api.EventTask, Task: &r.Task}
	if !q.wants(tx, &e) {
		return nil
	}
	e.Task = new(tasks.Shown(r))
	return q.add(tx, e)
}

// ProposalChanges adds to the commit that stores a proposal, before that replaces the stored one.
func (q Queue) ProposalChanges(tx *bolt.Tx, p *api.Proposal) error {
	e := api.NodeEvent{Kind: api.EventProposal, Proposal: p.Brief()}
	if !q.wants(tx, &e) {
		return nil
	}
	var before api.BriefProposal
	if store.Proposals.Get(tx, p.ID, &before) == nil && before.State == p.State && before.Revision == p.Revision {
		return nil
	}
	return q.add(tx, e)
}

// ReviewProblems adds an event if these are not the problems that were last told. Otherwise it writes nothing. Calls must not overlap.
func (q Queue) ReviewProblems(problems []string) error {
	var topic eventlog.Topic
	_ = q.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, problemsKey, &topic) }) // absent until there has been a problem
	topic.Set(problems)
	skipped, due := topic.Take(time.Now(), eventlog.Interval)
	if !due { // a change that has to wait is found again by a later review
		return nil
	}
	return q.DB.Commit(func(tx *audit.Tx) error {
		e := api.NodeEvent{Kind: api.EventProblems, Problems: topic.List(), Skipped: skipped}
		return errors.Join(q.add(tx.Tx, e), store.Meta.Put(tx.Tx, problemsKey, topic))
	})
}

// Erase removes the events that wait, for a wipe.
func (q Queue) Erase() error {
	return q.Log().Update(func(tx *bolt.Tx) error {
		return eventlog.DropOldest(tx, func(api.NodeEvent, int64) bool { return true })
	})
}

// Log is for the webhooks.
func (q Queue) Log() eventlog.Log {
	update := func(change func(*bolt.Tx) error) error {
		return q.DB.Commit(func(tx *audit.Tx) error { return change(tx.Tx) })
	}
	return eventlog.Log{View: q.DB.View, Update: update, Changed: q.DB.Committed, Local: true}
}
