package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// recover takes up the tasks that were live. One that was running lost its VM
// in a crash, and goes on from its last checkpoint.
func (n *Node) recover() error {
	err := n.each(store.LiveTasks, func(r *record) bool {
		n.governor.ledger.Tasks[r.ID].restore(r)
		n.live[r.ID] = &job{record: *r, log: tasklog.Open(n.dir(r.ID))}
		return true
	})
	for _, j := range slices.Collect(maps.Values(n.live)) {
		switch {
		case j.Stdin || j.InspectOnly:
			err = errors.Join(err, n.end(j, api.Failed, api.ExitHutch, "the node stopped, and the task's terminal is gone", ""))
		case j.State == api.Running:
			err = errors.Join(err, n.update(j, audit.Record{Kind: audit.Task}, func(r *record) {
				r.State, r.Attempt, r.Reason = api.Queued, r.Attempt+1, "the node stopped while it was running"
			}))
		}
	}
	return err
}

// schedule starts tasks as they become ready and fit, until ctx ends.
func (n *Node) schedule(ctx context.Context, runs *sync.WaitGroup) {
	open := openProposals{book: n.Proposals}
	for ctx.Err() == nil {
		tasks, proposals := n.changed.Next(), n.Proposals.Changed()
		var again <-chan time.Time
		if waiting := n.admit(ctx, runs, &open); waiting {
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

// openProposals is what the scheduler needs of the book. It is read once for each change, and never under n.mu.
type openProposals struct {
	book      *approval.Store
	stale     <-chan struct{} // nil before the first reading
	undecided map[string]bool
	tasks     map[string]bool
}

// current reports whether no proposal has changed since the reading. If one has, the scheduler is about to look again.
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
	stale := o.book.Changed()
	rows, err := o.book.ListOpen()
	if err != nil {
		return err
	}
	o.stale, o.undecided, o.tasks = stale, map[string]bool{}, map[string]bool{}
	for _, row := range rows {
		o.undecided[row.ID], o.tasks[row.Task] = !row.Ready, true
	}
	return nil
}

// ready returns the tasks that could run, by priority and age. The caller holds n.mu.
func (n *Node) ready(open *openProposals) (ready []*job) {
	current := open.current()
	// A parent waits for its child as for a proposal.
	settled := func(id string) bool { return current && !open.undecided[id] && n.live[id] == nil }
	for _, j := range n.live {
		if j.run != nil || j.holds > 0 || j.unsaved != nil || j.State.Ended() {
			continue
		}
		if len(j.WaitingFor) == 0 || slices.ContainsFunc(j.WaitingFor, settled) {
			ready = append(ready, j)
		}
	}
	slices.SortFunc(ready, byPriority)
	return ready
}

func byPriority(a, b *job) int {
	return cmp.Or(cmp.Compare(a.priority(), b.priority()), cmp.Compare(a.Number, b.Number))
}

func (r *record) priority() power.Priority {
	switch r.Priority {
	case "high":
		return power.High
	case "low":
		return power.Low
	}
	return power.Normal
}

// sweepSecrets forgets those that were lent to tasks which can no longer use them. The caller holds n.mu.
func (n *Node) sweepSecrets(open *openProposals) {
	if !n.Secrets.Lending() || !open.current() {
		return
	}
	needed := maps.Clone(open.tasks)
	for id := range n.live {
		needed[id] = true
	}
	n.Secrets.KeepLent(needed)
}

// admit goes by priority and age. A task that does not fit holds up those
// behind it, so that small ones cannot starve it. It reports whether any wait.
func (n *Node) admit(ctx context.Context, runs *sync.WaitGroup, open *openProposals) (waiting bool) {
	err := open.refresh()
	n.mu.Lock()
	n.sweepSecrets(open)
	ready := n.ready(open)
	n.mu.Unlock()
	if len(ready) == 0 {
		return err != nil
	}
	cfg, configErr := n.Config.Current()
	board := n.measure(time.Second).state // which may wait for a sensor, so not under the lock

	n.mu.Lock()
	defer n.mu.Unlock()
	running, used := n.load()
	obstacle := ""
	for _, j := range n.ready(open) {
		switch {
		case obstacle != "":
		case configErr != nil:
			obstacle = "waits for hutch.yaml to be mended: " + configErr.Error()
		case len(running) >= cfg.Limits.Running:
			obstacle = fmt.Sprintf("waits for one of %d running tasks (limits.running)", len(running))
		case len(running) > 0 && used+j.Memory > memoryBudget(cfg):
			obstacle = fmt.Sprintf("waits for memory: %v of %v are in use (limits.memory)", used, memoryBudget(cfg))
		default:
			obstacle = board.Obstacle(running, j.priority())
		}
		if obstacle == "" {
			r := n.newRun(j, cfg)
			r.openAccount(board.Admitted(j.priority()))
			running, used, j.run = append(running, r.account.Task), used+j.Memory, r
			runs.Go(func() { r.live(ctx) })
		} else if j.Reason != obstacle {
			j.Reason = obstacle
			n.changed.Raise()
		}
	}
	return obstacle != "" || err != nil
}

// load is the tasks that have a VM, and their memory. The caller holds n.mu.
func (n *Node) load() (running []power.Task, used units.Size) {
	for _, j := range n.live {
		if j.run != nil {
			running, used = append(running, j.run.account.Task), used+j.Memory
		}
	}
	return running, used
}

func memoryBudget(cfg *config.Config) units.Size {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host)
	return cmp.Or(cfg.Limits.Memory, units.Size(host.Totalram*uint64(host.Unit)/4*3)/units.MiB*units.MiB)
}

// Idle reports whether stopping now would hold nothing up and lose nothing.
func (n *Node) Idle() bool {
	open, err := n.Proposals.ListOpen()
	sending := slices.ContainsFunc(open, func(row approval.Summary) bool { return row.State == api.Approved })
	if err != nil || n.Secrets.Lending() || n.hasSchedules() || sending {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		if j.run != nil || j.unsaved != nil || len(j.WaitingFor) == 0 && !j.State.Ended() {
			return false
		}
	}
	return true
}
