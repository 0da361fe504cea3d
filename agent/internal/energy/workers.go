package energy

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/internal/osutil"
)

// worker is the governor's side of a process that runs models, which is throttled as one more task. It is under accountsMu.
type worker struct {
	power.Task // with the priority of its last caller
	counted    time.Duration
}

// workerOf needs accountsMu.
func (g *Governor) workerOf(pid int) *worker {
	if g.workers == nil {
		g.workers = map[int]*worker{}
	}
	if g.workers[pid] == nil {
		g.workers[pid] = &worker{Task: power.Task{CPUs: float64(runtime.NumCPU()), Pinned: true}}
	}
	return g.workers[pid]
}

// WorkerSpeed is how much of the processor time that a process which runs models wants it may have, from 0 to 1.
func (g *Governor) WorkerSpeed(pid int) float64 {
	g.accountsMu.Lock()
	defer g.accountsMu.Unlock()
	if w := g.workers[pid]; w != nil && w.Throttled() {
		return w.Share / w.Demand
	}
	return 1
}

// ChargeInference charges the processor time that a worker has used for this run.
func (a *Account) ChargeInference(pid int, used time.Duration) {
	defer a.lock()()
	g := a.governor
	g.charge(a.task, used.Seconds()*g.perCore)
	g.workerOf(pid).Priority = a.load.Priority
}

// readWorkers adds the workers to the tasks. Each comes behind its last caller, so that it cannot crowd that out. It needs accountsMu.
func (g *Governor) readWorkers(pids []int, users []user, tasks []power.Task, rate func(time.Duration) float64) ([]user, []power.Task) {
	maps.DeleteFunc(g.workers, func(pid int, _ *worker) bool { return !slices.Contains(pids, pid) })
	for _, pid := range pids {
		w, total := g.workerOf(pid), osutil.CPUTime(pid)
		w.Used, w.counted = rate(max(total-w.counted, 0)), total
		if len(tasks) == 0 {
			w.Share = 0
			continue
		}
		w.Priority = min(max(w.Priority, tasks[0].Priority), tasks[len(tasks)-1].Priority)
		at, _ := slices.BinarySearchFunc(tasks, w.Priority+1, func(t power.Task, p power.Priority) int { return cmp.Compare(t.Priority, p) })
		users, tasks = slices.Insert(users, at, user{worker: w}), slices.Insert(tasks, at, w.Task)
	}
	return users, tasks
}
