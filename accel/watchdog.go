package accel

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/osutil"
)

// watchdog holds one call to its limits, and meters it.
type watchdog struct {
	*member
	pool    *pool
	options Options

	checked   time.Time
	ran       time.Duration // without the time that throttling has taken
	abandoned time.Duration // the part of that since the caller left
	clock     time.Duration // the process's processor time at the last check
	cpu       time.Duration // that of this call
}

// guard runs work, and kills the process if it takes too much memory or time. The context of work ends with the process too.
func (p *pool) guard(ctx context.Context, m *member, options Options, work func(context.Context) error) (cpu time.Duration, err error) {
	const every = 25 * time.Millisecond
	w := &watchdog{member: m, pool: p, options: options, checked: time.Now(), clock: osutil.CPUTime(m.Pid)}
	workCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The last check runs here and not on another goroutine, so that the answer waits for no thread to wake.
	var (
		mu       sync.Mutex // guards w and these
		timer    *time.Timer
		finished bool
		breach   error
	)
	check := func(last bool) {
		mu.Lock()
		defer mu.Unlock()
		if finished || breach != nil {
			return
		}
		finished = last
		if breach = w.checkMemory(); breach == nil && !last {
			breach = w.checkTime(ctx)
		}
		w.charge()
		if breach != nil {
			m.stop()
			cancel()
		} else if !last {
			timer.Reset(every)
		}
	}
	mu.Lock()
	timer = time.AfterFunc(every, func() { check(false) })
	mu.Unlock()
	defer timer.Stop()
	err = work(workCtx)
	check(true)
	return w.cpu, cmp.Or(breach, err)
}

func (w *watchdog) charge() {
	if used := osutil.CPUTime(w.Pid) - w.clock; used > 0 { // the clock of a process that has ended reads 0
		w.clock, w.cpu = w.clock+used, w.cpu+used
		if w.options.Charge != nil {
			w.options.Charge(w.Pid, used)
		}
	}
}

// checkMemory leaves a process alone that is within its reservation or has only started, since another is then the cause.
func (w *watchdog) checkMemory() error {
	const remedy, started = "(send a smaller input, or raise infer.memory in hutch.yaml)", 32 << 20
	switch limit := w.options.Memory; {
	case w.pool.fits(limit):
		return nil
	case privateMemory(w.Pid) > limit:
		return errno.New(syscall.ENOMEM, "it needs more than the %d MiB of memory that all models have %s", limit>>20, remedy)
	case privateMemory(w.Pid) > max(w.reserved, started):
		return errno.New(syscall.ENOMEM, "beside another model that is in use, it needs more than the %d MiB that all models have %s", limit>>20, remedy)
	}
	return nil
}

// checkTime gives a call whose caller has left a few seconds to finish, since a new process would have to load its models again.
func (w *watchdog) checkTime(ctx context.Context) error {
	const grace = 3 * time.Second
	now := time.Now()
	passed := now.Sub(w.checked)
	if w.options.Speed != nil {
		passed = time.Duration(float64(passed) * w.options.Speed(w.Pid))
	}
	w.checked, w.ran = now, w.ran+passed
	if ctx.Err() != nil {
		w.abandoned += passed
	}
	switch {
	case w.ran > w.options.Timeout:
		return errno.New(syscall.ETIMEDOUT, "the call took more than %v (raise infer.timeout in hutch.yaml)", w.options.Timeout)
	case w.abandoned > grace:
		return callerLeft(ctx)
	}
	return nil
}

func callerLeft(ctx context.Context) error {
	return errors.Join(errors.New("the caller left"), context.Cause(ctx))
}
