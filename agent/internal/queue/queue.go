// Package queue admits tasks, starts each when there is room for it, and carries out cancel, rewind and fork.
package queue

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

// Queue is safe for concurrent use. Set the exported fields before use.
type Queue struct {
	Config    *config.File
	Tasks     *taskstore.Store
	Proposals *approval.Store
	Secrets   *secret.Store
	Budget    *quota.Budget
	Energy    *energy.Governor
	Models    *inference.Models
	Runner    *runner.Runner
	// Sequence takes the place of Add for a schedule, or a task with state:, which must not overlap its like.
	Sequence func(cfg *config.Config, by taskstore.Principal, r *taskstore.Record, staged *taskstore.Staged, lent []api.Secret) error

	mu   sync.Mutex // keeps a task's start apart from a hold on it; taken before the locks of the other parts
	runs map[*taskstore.Handle]*running
}

// running is a run, from its admission until its outcome is stored.
type running struct {
	*runner.Run
	done chan struct{}
}

// Run starts tasks as they become ready and fit. When ctx ends it parks them, and returns once that is done.
func (q *Queue) Run(ctx context.Context) {
	var runs sync.WaitGroup
	defer runs.Wait()
	open := openProposals{store: q.Proposals}
	for ctx.Err() == nil {
		tasks, proposals := q.Tasks.Changed(), q.Proposals.Changed()
		var again <-chan time.Time
		if waiting := q.admit(ctx, &runs, &open); waiting {
			again = time.After(2 * time.Second) // hutch.yaml may be mended or raised, or power may come
		}
		select {
		case <-tasks:
		case <-proposals:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// Enqueue makes a task live together with its lent secrets, which sweepSecrets would otherwise forget.
func (q *Queue) Enqueue(h *taskstore.Handle, lent []api.Secret) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range lent {
		q.Secrets.Lend(h.ID, s)
	}
	q.Tasks.Activate(h)
}

// RunOf returns a task's run, or nil if it has none.
func (q *Queue) RunOf(h *taskstore.Handle) *runner.Run {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r := q.runs[h]; r != nil {
		return r.Run
	}
	return nil
}

// start runs a task in a goroutine of its own. The caller holds q.mu.
func (q *Queue) start(ctx context.Context, runs *sync.WaitGroup, h *taskstore.Handle, cfg *config.Config, board energy.Sample) {
	account := q.Energy.OpenAccount(h, board)
	r := &running{q.Runner.NewRun(h, cfg, account), make(chan struct{})}
	if q.runs == nil {
		q.runs = map[*taskstore.Handle]*running{}
	}
	q.runs[h] = r
	h.Adjust(func(stored *taskstore.Record) { stored.HasVM = true })
	runs.Go(func() {
		defer close(r.done)
		if err := q.storeOutcome(h, r.Execute(ctx)); err != nil {
			slog.Error("store a task's state", "task", h.ID, "error", err)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		account.Close()
		delete(q.runs, h)
		h.Note(func(stored *taskstore.Record) { stored.HasVM = false })
	})
}

func (q *Queue) storeOutcome(h *taskstore.Handle, outcome runner.Outcome) error {
	switch {
	case outcome.State == "": // whoever halted the run says what follows; after the node stops, its next start does
		return h.Log.Sync()
	case outcome.State == api.Parked:
		return h.Park(outcome.Checkpoint, cmp.Or(outcome.Reason, q.waitReason(outcome.WaitingFor)), outcome.WaitingFor)
	case h.Snapshot().InspectOnly:
		defer os.RemoveAll(string(q.Tasks.Chain(h.ID)))
	}
	return h.End(outcome.State, outcome.Code, outcome.Reason, "")
}

// waitReason says what a parked task waits for.
func (q *Queue) waitReason(ids []string) string {
	if len(ids) == 0 {
		return ""
	}
	var waits []string
	for _, id := range ids {
		if _, err := q.Tasks.Get(id); err == nil {
			waits = append(waits, "child "+id)
		} else {
			waits = append(waits, "proposal "+id)
		}
	}
	return "waits for " + strings.Join(waits, ", ")
}
