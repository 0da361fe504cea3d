package node

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/throttle"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

const causeEnergy = "energy"

// metered is what a record holds for the governor.
type metered struct {
	EnergyCap   units.Energy `json:"energy_cap,omitempty"`
	JoulesBelow float64      `json:"joules_below,omitempty"` // of the tasks that descend from it
}

func (r *record) joules() float64 {
	if r.Joules == nil {
		return 0
	}
	return *r.Joules
}

// account is the governor's side of a run. It is under Node.mu.
type account struct {
	power.Task
	opened    time.Time
	processes []vm.Process
	counted   time.Duration // their processor time, as of the last sample
	unpaid    time.Duration // the part of that which is not charged yet
	withheld  time.Duration // the part of its time that throttling has taken, since its VM came up
	free      bool          // it is being parked or ended, at full speed
	settled   bool
	spent     error // it has reached an energy cap
}

// overCap stops a run.
type overCap struct{ error }

// worker is the governor's side of the inference worker, which is throttled as one more task.
type worker struct {
	power.Task
	pid     int
	counted time.Duration
}

// openAccount needs Node.mu.
func (r *run) openAccount(admitted power.Task) {
	r.account = account{Task: admitted, opened: time.Now()}
	r.account.CPUs = 1
	r.node.charge(r.job, 0)
	r.node.governor.wake.Raise()
}

// adopt puts a process on the run's account from its start, so that a template's boot is throttled too.
func (r *run) adopt(p vm.Process) {
	r.changeShare(func(a *account) { a.processes = append(a.processes, p) })
}

func (r *run) unthrottle(free bool) { r.changeShare(func(a *account) { a.free = free }) }

func (r *run) changeShare(change func(*account)) {
	r.node.mu.Lock()
	change(&r.account)
	limited := r.account.Share > 0
	r.node.mu.Unlock()
	if limited {
		r.node.applyShares()
	}
}

func (r *run) applyCap() {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	r.job.EnergyCap, r.account.CPUs, r.account.withheld = r.spec.Energy, float64(r.spec.CPUs), 0
}

// starved reports whether the run does little only because it is throttled.
func (r *run) starved() bool {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	return r.account.Throttled()
}

// orders says why the run is to be parked, or to be ended.
func (r *run) orders() (park string, spent error) {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	if r.account.Pinned {
		return "", r.account.spent
	}
	return r.account.Park, r.account.spent
}

// noteThrottling is for the time since the last sample, in which the run had its present share.
func (a *account) noteThrottling(elapsed time.Duration) {
	if a.Throttled() && !a.free {
		wanted := min(a.Demand, float64(runtime.NumCPU()))
		a.withheld += time.Duration(float64(elapsed) * max(1-a.Share/wanted, 0))
	}
}

// count returns the processor time since it was last called.
func (a *account) count() time.Duration {
	var total time.Duration
	for _, p := range a.processes {
		total += p.CPUTime()
	}
	more := max(total-a.counted, 0)
	a.counted, a.unpaid = a.counted+more, a.unpaid+more
	return more
}

// settle charges what the VM used after the last sample, in time for the task's own commit.
func (r *run) settle() {
	g := &r.node.governor
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	g.ended += r.account.count()
	r.node.charge(r.job, r.account.unpaid.Seconds()*g.perCore)
	r.account.unpaid, r.account.settled = 0, true
}

// chargeInference puts the worker's processor time for one call on a task's account.
func (r *run) chargeInference(used time.Duration) {
	g := &r.node.governor
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	r.node.charge(r.job, used.Seconds()*g.perCore)
	g.worker.Priority = r.job.priority()
}

// charge needs n.mu. Unlike note, it wakes nobody: it is called several times a second.
func (n *Node) charge(j *job, joules float64) {
	g := &n.governor
	j.Joules, j.JoulesEstimated = new(j.joules()+joules), j.JoulesEstimated || g.estimated
	g.unsaved += joules
	for _, id := range j.forebears() {
		if above := n.live[id]; above != nil {
			above.JoulesBelow += joules
		}
	}
}

// checkCaps needs n.mu.
func (n *Node) checkCaps(j *job) error {
	for _, id := range append([]string{j.ID}, j.forebears()...) {
		switch holder := n.live[id]; {
		case holder == nil || holder.EnergyCap == 0 || holder.joules()+holder.JoulesBelow < float64(holder.EnergyCap):
		case holder == j:
			return overCap{fmt.Errorf("used up its energy cap of %v (raise energy:)", holder.EnergyCap)}
		default:
			return overCap{fmt.Errorf("used up the energy cap of %v that it shares with task %s (raise energy: there)", holder.EnergyCap, id)}
		}
	}
	return nil
}

// readAccounts returns the runs by priority and age, what each has used, and the cores that all have.
// The inference worker is among them as a nil run.
func (n *Node) readAccounts(elapsed time.Duration) (runs []*run, tasks []power.Task, cores float64) {
	rate := func(used time.Duration) float64 {
		rate := min(used.Seconds()/max(elapsed, time.Millisecond).Seconds(), float64(runtime.NumCPU()))
		cores += rate
		return rate
	}
	pid, w := n.inferenceWorker(), &n.governor.worker
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		if j.run != nil && !j.run.account.settled {
			runs = append(runs, j.run)
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return byPriority(a.job, b.job) })
	for _, r := range runs {
		r.account.noteThrottling(elapsed)
		t := r.account.Task
		t.Used, t.Pinned, t.Starting = rate(r.account.count()), r.job.Stdin || r.job.InspectOnly, time.Since(r.account.opened)
		select {
		case <-r.up:
			t.Starting = 0
		default:
		}
		tasks = append(tasks, t)
	}
	rate(n.governor.ended)
	n.governor.ended = 0

	if pid != w.pid {
		*w = worker{pid: pid, Task: power.Task{Priority: w.Priority, CPUs: float64(runtime.NumCPU()), Pinned: true}}
	}
	total, alive := throttle.CPUTime(pid)
	w.Used, w.counted = rate(max(total-w.counted, 0)), total
	if !alive || len(runs) == 0 {
		w.Share = 0
		return runs, tasks, cores
	}
	// It has the priority of its last caller, and comes behind that, so that it cannot crowd its caller out.
	w.Priority = min(max(w.Priority, tasks[0].Priority), tasks[len(tasks)-1].Priority)
	at, _ := slices.BinarySearchFunc(tasks, w.Priority+1, func(t power.Task, p power.Priority) int { return cmp.Compare(t.Priority, p) })
	return slices.Insert(runs, at, nil), slices.Insert(tasks, at, w.Task), cores
}

// giveOrders charges each run for what readAccounts found, and tells it what the governor has decided.
func (n *Node) giveOrders(runs []*run, tasks []power.Task, model power.Model, estimated bool) {
	g := &n.governor
	n.mu.Lock()
	defer n.mu.Unlock()
	g.perCore, g.estimated = model.PerCore, estimated
	for i, r := range runs {
		if r == nil {
			tasks[i].Priority = g.worker.Priority
			g.worker.Task = tasks[i]
			continue
		}
		a := &r.account
		n.charge(r.job, a.unpaid.Seconds()*model.Price)
		tasks[i].CPUs = a.CPUs
		if slices.ContainsFunc(a.processes, func(p vm.Process) bool { return p.PID() == 0 }) {
			tasks[i].Share = 0 // it cannot be throttled, so it must not be shown as that
		}
		a.Task, a.unpaid, a.spent = tasks[i], 0, n.checkCaps(r.job)
		if a.Park != "" || a.spent != nil {
			select {
			case r.ordered <- struct{}{}:
			default:
			}
		}
	}
}

func (n *Node) applyShares() {
	g := &n.governor
	g.throttling.Lock()
	defer g.throttling.Unlock()
	n.mu.Lock()
	shares := map[int]float64{g.worker.pid: g.worker.Share}
	for _, j := range n.live {
		if j.run == nil || j.run.account.free {
			continue
		}
		for _, p := range j.run.account.processes {
			if p.Context().Err() == nil && p.PID() != 0 {
				shares[p.PID()] = j.run.account.Share
			}
		}
	}
	n.mu.Unlock()
	g.throttle.Set(shares)
}
