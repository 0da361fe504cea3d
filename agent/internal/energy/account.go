package energy

import (
	"cmp"
	"runtime"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

// Account is the governor's side of one run of a task.
type Account struct {
	governor *Governor
	task     *taskstore.Handle
	memory   units.Size
	opened   time.Time
	ordered  chan struct{}

	// Under governor.accountsMu.
	load      power.Task
	processes []vm.Process
	counted   time.Duration // their processor time, as of the last sample
	unpaid    time.Duration // the part of that which is not charged yet
	withheld  time.Duration // the part of its time that throttling has taken, since its VM came up
	up        bool
	free      bool // it is being parked or ended, at full speed
	settled   bool
	spent     error // it has reached an energy cap
}

// Priority is a task's, as package power ranks them.
func Priority(r *taskstore.Record) power.Priority {
	switch r.Priority {
	case "high":
		return power.High
	case "low":
		return power.Low
	}
	return power.Normal
}

// ByPriority sorts tasks by priority and then by age.
func ByPriority(a, b taskstore.Record) int {
	return cmp.Or(cmp.Compare(Priority(&a), Priority(&b)), cmp.Compare(a.Number, b.Number))
}

// OpenAccount begins to meter a task that the sample has admitted.
func (g *Governor) OpenAccount(h *taskstore.Handle, admittedBy Sample) *Account {
	r := h.Snapshot()
	a := &Account{governor: g, task: h, memory: r.Memory, opened: time.Now(), ordered: make(chan struct{}, 1)}
	a.load = admittedBy.state.Admitted(Priority(&r))
	a.load.CPUs = 1
	defer a.lock()()
	g.accounts = append(g.accounts, a)
	g.charge(h, 0)
	g.opened.Raise()
	return a
}

func (a *Account) lock() (unlock func()) {
	a.governor.accountsMu.Lock()
	return a.governor.accountsMu.Unlock
}

// Adopt puts a process on the account from its start, so that a template's boot is throttled too.
func (a *Account) Adopt(p vm.Process) { a.changeShare(func() { a.processes = append(a.processes, p) }) }

// Unthrottle lets the run go at full speed, or takes that back.
func (a *Account) Unthrottle(free bool) { a.changeShare(func() { a.free = free }) }

func (a *Account) changeShare(change func()) {
	unlock := a.lock()
	change()
	limited := a.load.Share > 0
	unlock()
	if limited {
		a.governor.applyShares()
	}
}

// Started is for when the VM is up. From then on the spec's energy cap holds.
func (a *Account) Started(spec *task.Spec) {
	defer a.lock()()
	a.task.Adjust(func(r *taskstore.Record) { r.EnergyCap = spec.Energy })
	a.up, a.load.CPUs, a.withheld = true, float64(spec.CPUs), 0
}

// Throttled reports whether the run would use more than its share.
func (a *Account) Throttled() bool {
	defer a.lock()()
	return a.load.Throttled()
}

// Withheld is how much of the run's time throttling has taken.
func (a *Account) Withheld() time.Duration {
	defer a.lock()()
	return a.withheld
}

// Ordered gets a value when Orders may have something new to say.
func (a *Account) Ordered() <-chan struct{} { return a.ordered }

// Orders says why the run is to be parked, or to be ended.
func (a *Account) Orders() (park string, spent error) {
	defer a.lock()()
	if a.load.Pinned {
		return "", a.spent
	}
	return a.load.Park, a.spent
}

// noteThrottling is for the time since the last sample, in which the run had its present share.
func (a *Account) noteThrottling(elapsed time.Duration) {
	if a.load.Throttled() && !a.free {
		wanted := min(a.load.Demand, float64(runtime.NumCPU()))
		a.withheld += time.Duration(float64(elapsed) * max(1-a.load.Share/wanted, 0))
	}
}

// count returns the processor time since it was last called.
func (a *Account) count() time.Duration {
	var total time.Duration
	for _, p := range a.processes {
		total += p.CPUTime()
	}
	more := max(total-a.counted, 0)
	a.counted, a.unpaid = a.counted+more, a.unpaid+more
	return more
}

// Settle charges what the VM used after the last sample, in time for the task's own commit.
func (a *Account) Settle() {
	defer a.lock()()
	g := a.governor
	g.ended += a.count()
	g.charge(a.task, a.unpaid.Seconds()*g.perCore)
	a.unpaid, a.settled = 0, true
}

// Close takes the run out of the governor's Load.
func (a *Account) Close() {
	defer a.lock()()
	a.governor.accounts = slices.DeleteFunc(a.governor.accounts, func(other *Account) bool { return other == a })
}
