package energy

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

// user is what stands behind one of the tasks that package power decides on: a run, or else a worker.
type user struct {
	account *Account
	worker  *worker
}

// Load returns the live tasks that have a VM, and their memory.
func (g *Governor) Load() (running []power.Task, memory units.Size) {
	g.accountsMu.Lock()
	defer g.accountsMu.Unlock()
	for _, a := range g.accounts {
		if g.Tasks.Live(a.task.ID) == a.task {
			running, memory = append(running, a.load), memory+a.memory
		}
	}
	return running, memory
}

// charge adds joules to a task, and counts them for its live ancestors. It needs accountsMu.
func (g *Governor) charge(h *taskstore.Handle, joules float64) {
	g.unsaved += joules
	var ancestors []string
	h.Adjust(func(r *taskstore.Record) {
		r.Joules, r.JoulesEstimated, ancestors = new(r.OwnJoules()+joules), r.JoulesEstimated || g.estimated, r.Ancestors
	})
	for _, id := range ancestors {
		if above := g.Tasks.Live(id); above != nil {
			above.Adjust(func(r *taskstore.Record) { r.JoulesBelow += joules })
		}
	}
}

// checkCaps says which energy cap a task has reached, its own or a live ancestor's, or returns nil.
func (g *Governor) checkCaps(h *taskstore.Handle) error {
	for _, id := range append([]string{h.ID}, h.Snapshot().Ancestors...) {
		live := g.Tasks.Live(id)
		if live == nil {
			continue
		}
		switch holder := live.Snapshot(); {
		case holder.EnergyCap == 0 || holder.OwnJoules()+holder.JoulesBelow < float64(holder.EnergyCap):
		case live == h:
			return fmt.Errorf("used up its energy cap of %v (raise energy:)", holder.EnergyCap)
		default:
			return fmt.Errorf("used up the energy cap of %v that it shares with task %s (raise energy: there)", holder.EnergyCap, id)
		}
	}
	return nil
}

// readAccounts returns the runs and workers by priority and age, what each has used, and the cores that all have used.
func (g *Governor) readAccounts(elapsed time.Duration) (users []user, tasks []power.Task, cores float64) {
	rate := func(used time.Duration) float64 {
		rate := min(used.Seconds()/max(elapsed, time.Millisecond).Seconds(), float64(runtime.NumCPU()))
		cores += rate
		return rate
	}
	pids := g.WorkerPIDs()
	g.accountsMu.Lock()
	defer g.accountsMu.Unlock()
	accounts := slices.DeleteFunc(slices.Clone(g.accounts), func(a *Account) bool { return a.settled })
	slices.SortFunc(accounts, func(a, b *Account) int { return ByPriority(a.task.Snapshot(), b.task.Snapshot()) })
	for _, a := range accounts {
		a.noteThrottling(elapsed)
		t, r := a.load, a.task.Snapshot()
		t.Used, t.Pinned, t.Starting = rate(a.count()), r.Stdin || r.InspectOnly, 0
		if !a.up {
			t.Starting = time.Since(a.opened)
		}
		users, tasks = append(users, user{account: a}), append(tasks, t)
	}
	rate(g.ended)
	g.ended = 0

	users, tasks = g.readWorkers(pids, users, tasks, rate)
	return users, tasks, cores
}

// giveOrders charges each account for what readAccounts found, and tells its run what the governor has decided.
func (g *Governor) giveOrders(users []user, tasks []power.Task, model power.Model, estimated bool) {
	g.accountsMu.Lock()
	defer g.accountsMu.Unlock()
	g.perCore, g.estimated = model.PerCore, estimated
	for i, u := range users {
		a := u.account
		if a == nil {
			tasks[i].Priority = u.worker.Priority
			u.worker.Task = tasks[i]
			continue
		}
		g.charge(a.task, a.unpaid.Seconds()*model.Price)
		tasks[i].CPUs = a.load.CPUs
		if slices.ContainsFunc(a.processes, func(p vm.Process) bool { return p.PID() == 0 }) {
			tasks[i].Share = 0 // it cannot be throttled, so it must not be shown as throttled
		}
		a.load, a.unpaid, a.spent = tasks[i], 0, g.checkCaps(a.task)
		if a.load.Park != "" || a.spent != nil {
			select {
			case a.ordered <- struct{}{}:
			default:
			}
		}
	}
}

func (g *Governor) applyShares() {
	g.throttling.Lock()
	defer g.throttling.Unlock()
	g.accountsMu.Lock()
	shares := map[int]float64{}
	for pid, w := range g.workers {
		shares[pid] = w.Share
	}
	for _, a := range g.accounts {
		for _, p := range a.processes {
			if !a.free && p.Context().Err() == nil && p.PID() != 0 {
				shares[p.PID()] = a.load.Share
			}
		}
	}
	g.accountsMu.Unlock()
	g.throttle.Set(shares)
}
