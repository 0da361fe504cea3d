package node

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/hutch/hutch/agent/internal/power"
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

// startVM takes the standby if that fits, and else starts a VM.
func (n *Node) startVM(ctx context.Context, spec vm.Spec) (_ vm.Machine, warmed bool, _ error) {
	n.standby.follow(&spec)
	if machine, its := n.standby.swap(nil, vm.Spec{}); machine != nil {
		if sameTemplate(its, spec) && machine.Resume(ctx) == nil {
			if p, ok := machine.(vm.Process); ok {
				vm.Announce(ctx, takenOver{p, p.CPUTime()})
			}
			return machine, true, nil
		}
		machine.Close()
	}
	machine, err := n.driver.Start(ctx, spec)
	return machine, false, err
}

// takenOver leaves out the time of a warm-up, which the governor would take for a burst.
type takenOver struct {
	vm.Process
	before time.Duration
}

func (t takenOver) CPUTime() time.Duration { return max(t.Process.CPUTime()-t.before, 0) }

// keepStandby works until ctx ends. Without vm.standby it only wakes when a run begins.
func (n *Node) keepStandby(ctx context.Context) {
	defer n.standby.giveUp()
	for begun, pause := n.governor.wake.Next(), (<-chan time.Time)(nil); ; {
		select {
		case <-ctx.Done():
			return
		case <-begun:
			begun, pause = n.governor.wake.Next(), time.After(standbyDelay)
		case <-pause:
			pause = nil
			if n.Settings().VM.Standby {
				pause = time.After(standbyCheck)
			}
			n.tendStandby(ctx)
		}
	}
}

func (n *Node) tendStandby(ctx context.Context) {
	like, ready := n.standby.state()
	if like == nil || !n.affordsStandby(*like, ready) {
		n.standby.giveUp()
		return
	}
	if ready {
		return
	}
	n.standby.giveUp()
	machine, err := n.driver.Start(vm.WithSpace(ctx, n.CheckSpace), *like)
	if err == nil {
		if err = machine.WarmUp(ctx); err == nil {
			n.standby.swap(machine, *like)
			return
		}
		machine.Close()
	}
	n.standby.follow(nil)
	if ctx.Err() == nil {
		slog.Warn("there is no standby VM until after the next task", "error", err)
	}
}

// affordsStandby treats it as less than the least of tasks. To make one takes more
// free memory than to keep one, so that it does not come and go.
func (n *Node) affordsStandby(spec vm.Spec, ready bool) bool {
	cfg := n.Settings()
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
	board := n.measure(time.Minute)
	n.mu.Lock()
	defer n.mu.Unlock()
	running, used := n.load()
	return int64(used)+spec.Memory <= int64(memoryBudget(cfg)) && !board.throttled && board.state.Obstacle(running, power.Low) == ""
}
