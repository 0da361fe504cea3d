package runner

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/hutch/hutch/vm"
)

const (
	// standbyDelay lets a short task end before the next standby competes with it.
	standbyDelay = 250 * time.Millisecond
	// standbyCheck is how often the node asks whether it can afford one.
	standbyCheck = 5 * time.Second
)

// standby is a paused VM like the last that was started, which no task has touched.
type standby struct {
	mu      sync.Mutex
	like    *vm.Spec   // nil before the first task, and after a failure
	machine vm.Machine // nil while there is none
	spec    vm.Spec    // that machine's
}

func sameTemplate(a, b vm.Spec) bool {
	sameImage := a.Image.Digest == b.Image.Digest && a.Image.Inode == b.Image.Inode
	return sameImage && a.CPUs == b.CPUs && a.Memory == b.Memory && a.Disk == b.Disk && a.Accel == b.Accel
}

// swap returns the machine that was there, for the caller to use or close.
func (s *standby) swap(next vm.Machine, spec vm.Spec) (vm.Machine, vm.Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.machine, s.spec, next, spec = next, spec, s.machine, s.spec
	return next, spec
}

func (s *standby) giveUp() {
	if machine, _ := s.swap(nil, vm.Spec{}); machine != nil {
		machine.Close()
	}
}

func (s *standby) follow(spec *vm.Spec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.like = spec
}

func (s *standby) state() (like *vm.Spec, ready bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.like, s.like != nil && s.machine != nil && s.machine.Context().Err() == nil && sameTemplate(s.spec, *s.like)
}

// HasStandby reports whether a standby VM is ready.
func (rn *Runner) HasStandby() bool {
	_, ready := rn.standby.state()
	return ready
}

// DropStandby ends the standby VM. There is none until after the next task.
func (rn *Runner) DropStandby() {
	rn.standby.follow(nil)
	rn.standby.giveUp()
}

// startVM takes the standby if that fits, and else starts a VM.
func (rn *Runner) startVM(ctx context.Context, spec vm.Spec) (_ vm.Machine, warmed bool, _ error) {
	rn.standby.follow(&spec)
	if machine, its := rn.standby.swap(nil, vm.Spec{}); machine != nil {
		if sameTemplate(its, spec) && machine.Resume(ctx) == nil {
			if p, ok := machine.(vm.Process); ok {
				vm.Announce(ctx, takenOver{p, p.CPUTime()})
			}
			return machine, true, nil
		}
		machine.Close()
	}
	machine, err := rn.Driver.Start(ctx, spec)
	return machine, false, err
}

// takenOver leaves out the time of a warm-up, which the governor would take for a burst.
type takenOver struct {
	vm.Process
	before time.Duration
}

func (t takenOver) CPUTime() time.Duration { return max(t.Process.CPUTime()-t.before, 0) }

// KeepStandby works until ctx ends. Without vm.standby it only wakes when a run begins.
func (rn *Runner) KeepStandby(ctx context.Context) {
	defer rn.standby.giveUp()
	for begun, pause := rn.Energy.RunBegins(), (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-begun:
			begun, pause = rn.Energy.RunBegins(), time.After(standbyDelay)
		case <-pause:
			pause = nil
			if rn.Config.OrDefault().VM.Standby {
				pause = time.After(standbyCheck)
			}
			rn.tendStandby(ctx)
		}
	}
}

func (rn *Runner) tendStandby(ctx context.Context) {
	like, ready := rn.standby.state()
	if like == nil || !rn.affordsStandby(*like, ready) {
		rn.standby.giveUp()
		return
	}
	if ready {
		return
	}
	rn.standby.giveUp()
	machine, err := rn.Driver.Start(vm.WithSpace(ctx, rn.Budget.Check), *like)
	if err == nil {
		if err = machine.WarmUp(ctx); err == nil {
			rn.standby.swap(machine, *like)
			return
		}
		machine.Close()
	}
	rn.standby.follow(nil)
	if ctx.Err() == nil {
		slog.Warn("there is no standby VM until after the next task", "error", err)
	}
}

// affordsStandby ranks the standby below every task. Making one takes more
// free memory than keeping one, so that it does not come and go.
func (rn *Runner) affordsStandby(spec vm.Spec, ready bool) bool {
	cfg := rn.Config.OrDefault()
	if !cfg.VM.Standby || vm.Accel(cfg.VM.Accel) != spec.Accel {
		return false
	}
	wanted := 2 * spec.Memory
	if ready {
		wanted = spec.Memory
	}
	if host, err := mem.VirtualMemory(); err != nil || int64(host.Available) < wanted {
		return false
	}
	board := rn.Energy.Measure(time.Minute)
	running, used := rn.Energy.Load()
	return int64(used)+spec.Memory <= int64(cfg.MemoryBudget()) && board.HasSparePower(running)
}
