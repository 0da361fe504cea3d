// Package converge brings a node to what its deployments ask for, and keeps it there.
// Each part of a deployment is an ordinary command, which the node gives itself.
package converge

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/report"
)

// Link has the admin's statements, and carries out commands.
type Link interface {
	// Targets returns none while the node is revoked, and ok is then false.
	Targets() (targets []desired.Target, ok bool)
	// Changed is closed when Targets or CanOpen may have changed.
	Changed() <-chan struct{}
	// CanOpen reports whether the node can read what is encrypted to a key.
	CanOpen(age string) bool
	// Start queues a command under an id. After a nil error it has an answer, if only that it is accepted.
	Start(id, deployment string, p desired.Part) (fetches bool, err error)
	Answer(id string) report.Answer
	// Cancel does nothing to a command that has begun.
	Cancel(id string)
	// Restate has the hub told of the node's progress.
	Restate()
}

// Node shows what is on the board.
type Node interface {
	// Observe returns a text that differs once something else has changed what a claim names. Except for a config key, it is empty if that is absent.
	Observe(desired.Claim) (string, error)
	// Export returns a config key as YAML that can be applied, or "" if the node has no such key.
	Export(key string) (string, error)
	Schedule(name string) (api.Schedule, error)
}

const (
	checkEvery = 10 * time.Minute       // how soon a change on the board is put right
	gatherFor  = 200 * time.Millisecond // so that statements which were sent together count together
)

// Converger is safe for concurrent use.
type Converger struct {
	db   *audit.DB
	link Link
	node Node
	now  func() time.Time

	// The goroutine of Run alone uses these.
	records map[string]*record
	targets []desired.Target

	shown  atomic.Pointer[[]record] // copies of the records, by name
	doubts doubts
}

// Open takes up the deployments as the last run left them.
func Open(db *audit.DB, link Link, node Node) (*Converger, error) {
	c := &Converger{db: db, link: link, node: node, records: map[string]*record{}, now: time.Now}
	err := db.View(func(tx *bolt.Tx) error {
		return records.In(tx).ForEach(func(name, encoded []byte) error {
			r := &record{stored: string(encoded)}
			c.records[string(name)] = r
			return json.Unmarshal(encoded, r)
		})
	})
	c.show()
	return c, err
}

// Run works until ctx ends. While all is as it should be, it writes nothing.
func (c *Converger) Run(ctx context.Context) {
	for {
		changed, committed := c.link.Changed(), c.db.Committed()
		c.Pass()
		before := c.Progress()
		c.link.Restate()
		if !c.await(ctx, changed, committed, before) {
			return
		}
	}
}

// await returns true once another pass is due.
func (c *Converger) await(ctx context.Context, changed, committed <-chan struct{}, before []report.Progress) bool {
	var check <-chan time.Time
	if len(before) > 0 {
		check = time.After(checkEvery)
	}
	if len(*c.shown.Load()) == 0 {
		committed = nil
	}
	for {
		var again <-chan time.Time
		if slices.ContainsFunc(*c.shown.Load(), c.doubts.open) { // no commit marks a doubt's end
			again = time.After(doubtCheck)
		}
		if !slices.Equal(c.Progress(), before) {
			return true
		}
		select {
		case <-again:
		case <-changed:
			return retry.Sleep(ctx, gatherFor)
		case <-check:
			return true
		case <-ctx.Done():
			return false
		case <-committed:
			if committed = c.db.Committed(); c.anyAnswered() {
				return true
			}
		}
	}
}

func (c *Converger) anyAnswered() bool {
	return slices.ContainsFunc(*c.shown.Load(), func(r record) bool { return r.Running != nil && c.link.Answer(r.Running.ID).State.Final() })
}

// Pass takes each deployment as far as it gets without waiting.
func (c *Converger) Pass() {
	var ok bool
	if c.targets, ok = c.link.Targets(); !ok {
		return
	}
	defer c.show()
	for name, r := range c.records {
		if c.target(name) == nil { // it is of a fleet that the node has left, so what it brought stays
			c.logFailure(name, c.forget(r, "is of another fleet"))
		}
	}
	for range 2 { // what one deployment lets go of, an earlier one may be waiting for
		for _, t := range c.targets {
			if c.records[t.Name] == nil && t.Wanted && !t.Void {
				c.records[t.Name] = &record{Name: t.Name, Holds: map[desired.Claim]holding{}}
			}
			if r := c.records[t.Name]; r != nil {
				c.logFailure(t.Name, c.advance(r, t))
			}
		}
	}
}

func (c *Converger) logFailure(name string, err error) {
	if err == nil {
		return
	}
	slog.Error("a deployment is held up", "deployment", name, "error", err)
	if r := c.records[name]; r != nil {
		r.state, r.reason = report.Pending, err.Error()
	}
}

func (c *Converger) target(name string) *desired.Target {
	if at := slices.IndexFunc(c.targets, func(t desired.Target) bool { return t.Name == name }); at >= 0 {
		return &c.targets[at]
	}
	return nil
}

func (c *Converger) show() {
	var copies []record
	for _, name := range slices.Sorted(maps.Keys(c.records)) {
		copied := *c.records[name]
		copied.Holds = maps.Clone(copied.Holds)
		copies = append(copies, copied)
	}
	c.shown.Store(&copies)
}

// Owner returns the deployment that has a claim, or "".
func (c *Converger) Owner(claim desired.Claim) string {
	for _, r := range *c.shown.Load() {
		if r.owns(claim) {
			return r.Name
		}
	}
	return ""
}
