package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

// openProposals is what admission needs to know of the proposals. It is read once for each change, and never under q.mu.
type openProposals struct {
	store     *approval.Store
	stale     <-chan struct{} // nil before the first reading
	undecided map[string]bool
	tasks     map[string]bool
}

// current reports whether no proposal has changed since the reading. If one has, Run is about to look again.
func (o *openProposals) current() bool {
	select {
	case <-o.stale:
		return false
	default:
		return o.stale != nil
	}
}

func (o *openProposals) refresh() error {
	if o.current() {
		return nil
	}
	stale := o.store.Changed()
	rows, err := o.store.ListOpen()
	if err != nil {
		return err
	}
	o.stale, o.undecided, o.tasks = stale, map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		o.undecided[row.ID], o.tasks[row.Task] = !row.Ready, true
	}
	return nil
}

// ready returns the tasks that could run, by priority and age.
func (q *Queue) ready(open *openProposals) []taskstore.Record {
	current := open.current()
	live := map[string]bool{}
	q.Tasks.EachLive(func(r *taskstore.Record) { live[r.ID] = true })
	// A parent waits for its child as for a proposal.
	settled := func(id string) bool { return current && !open.undecided[id] && !live[id] }
	ready := q.Tasks.Select(func(r *taskstore.Record) bool {
		free := live[r.ID] && !r.HasVM && r.Holds == 0 && r.Unsaved == nil && !r.State.Ended()
		return free && (len(r.WaitingFor) == 0 || slices.ContainsFunc(r.WaitingFor, settled))
	})
	slices.SortFunc(ready, energy.ByPriority)
	return ready
}

// sweepSecrets forgets the secrets that were lent to tasks which can no longer use them.
func (q *Queue) sweepSecrets(open *openProposals) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.Secrets.Lending() || !open.current() {
		return
	}
	needed := maps.Clone(open.tasks)
	q.Tasks.EachLive(func(r *taskstore.Record) { needed[r.ID] = true })
	q.Secrets.KeepLent(needed)
}

// admit starts tasks by priority and age. A task that does not fit holds up those
// behind it, so that small ones cannot starve it. It reports whether any wait.
func (q *Queue) admit(ctx context.Context, runs *sync.WaitGroup, open *openProposals) (waiting bool) {
	err := open.refresh()
	q.sweepSecrets(open)
	if len(q.ready(open)) == 0 {
		return err != nil
	}
	cfg, configErr := q.Config.Current()
	board := q.Energy.Measure(time.Second) // this may wait for a sensor, so it comes before the lock

	q.mu.Lock()
	defer q.mu.Unlock()
	obstacle := ""
	if configErr != nil {
		obstacle = "waits for hutch.yaml to be mended: " + configErr.Error()
	}
	for _, r := range q.ready(open) {
		if obstacle == "" {
			obstacle = q.obstacle(&r, cfg, board)
		}
		switch h := q.Tasks.Live(r.ID); {
		case obstacle == "":
			q.start(ctx, runs, h, cfg, board)
		case obstacle != r.Reason:
			h.Note(func(stored *taskstore.Record) { stored.Reason = obstacle })
		}
	}
	return obstacle != "" || err != nil
}

// obstacle says why a task cannot start now, or is "".
func (q *Queue) obstacle(r *taskstore.Record, cfg *config.Config, board energy.Sample) string {
	running, used := q.Energy.Load()
	models := q.modelMemory(r, cfg)
	switch {
	case len(running) >= cfg.Limits.Running:
		return fmt.Sprintf("waits for one of %d running tasks (limits.running)", len(running))
	case len(running) > 0 && used+r.Memory > cfg.MemoryBudget():
		return fmt.Sprintf("waits for memory: %v of %v are in use (limits.memory)", used, cfg.MemoryBudget())
	case len(running) > 0 && used+models+r.Memory > cfg.MemoryBudget():
		return fmt.Sprintf("waits for memory: of %v, VMs use %v and language models need %v (limits.memory)", cfg.MemoryBudget(), used, models)
	default:
		return board.Obstacle(running, energy.Priority(r))
	}
}

// modelMemory is what language models will take once a task runs beside those that do.
func (q *Queue) modelMemory(next *taskstore.Record, cfg *config.Config) units.Size {
	var uses []inference.Use
	q.Tasks.EachLive(func(r *taskstore.Record) {
		if r.HasVM || r.ID == next.ID {
			uses = append(uses, inference.Use{Owner: r.OwnerKey(), Patterns: r.Models})
		}
	})
	return q.Models.LanguageMemoryNow(cfg, uses...)
}
