package throttle

import (
	"math"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// slice is how long a process runs between looks at what it has used.
	slice = 25 * time.Millisecond
	// maxBurst is how much unused time it can spend at once, as the period of cpu.max allows.
	maxBurst = 100 * time.Millisecond
)

// cycle stops a process whenever it has used more than its share. One that is idle is never stopped.
type cycle struct {
	process    *os.Process   // by pidfd, so that no signal can reach a later owner of the id
	cores      atomic.Uint64 // the bits of a float
	stop, done chan struct{}
}

// newCycle returns nil for a process that is gone.
func newCycle(pid int, cores float64) *cycle {
	process, err := os.FindProcess(pid)
	if err != nil {
		return nil
	}
	c := &cycle{process: process, stop: make(chan struct{}), done: make(chan struct{})}
	c.cores.Store(math.Float64bits(cores))
	go c.run(pid)
	return c
}

func (c *cycle) set(cores float64) error {
	c.cores.Store(math.Float64bits(cores))
	return nil
}

func (c *cycle) release() {
	close(c.stop)
	<-c.done
	_ = c.process.Release()
}

func (c *cycle) run(pid int) {
	defer close(c.done)
	var credit float64 // seconds of processor time
	stopped := false
	hold := func(wanted bool) {
		if wanted != stopped {
			stopped = wanted
			_ = c.process.Signal(map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[wanted]) // it may have ended
		}
	}
	defer hold(false)
	used, _ := CPUTime(pid)
	timer := time.NewTimer(slice)
	defer timer.Stop()
	for before := time.Now(); ; {
		select {
		case <-c.stop:
			return
		case <-timer.C:
		}
		total, alive := CPUTime(pid)
		if !alive {
			return
		}
		now, cores := time.Now(), math.Float64frombits(c.cores.Load())
		credit = min(credit+cores*now.Sub(before).Seconds()-(total-used).Seconds(), cores*maxBurst.Seconds())
		used, before = total, now
		hold(credit < 0)
		timer.Reset(min(max(time.Duration(-credit/cores*float64(time.Second)), slice), maxBurst))
	}
}
