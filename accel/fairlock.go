package accel

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/errno"
)

// Account stands for one task, and holds the time that it has had. Its zero value is ready.
type Account struct{ worker, language turnTime }

// turnTime is the time for which an account has held one fairLock, which also guards it.
type turnTime struct{ used time.Duration }

// fairLock admits one call at a time: that of the waiting account which has used the least time. So a task with many calls, or
// long ones, gets no more than its share.
type fairLock struct {
	mu      sync.Mutex
	taken   bool
	floor   time.Duration // the latest holder's use; an account is raised to it, so that it cannot save up while idle
	waiting []waiter
}

type waiter struct {
	account *turnTime
	ready   chan struct{}
}

const maxWaiting = 1024

func (l *fairLock) acquire(ctx context.Context, account *turnTime) error {
	l.mu.Lock()
	if len(l.waiting) >= maxWaiting && ctx.Done() != nil {
		l.mu.Unlock()
		return errno.New(syscall.EAGAIN, "%d calls are waiting for the models already (try again)", maxWaiting)
	}
	account.used = max(account.used, l.floor)
	w := waiter{account, make(chan struct{})}
	l.waiting = append(l.waiting, w)
	if !l.taken {
		l.next()
	}
	l.mu.Unlock()
	select {
	case <-w.ready:
		return nil
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := slices.Index(l.waiting, w); at >= 0 {
		l.waiting = slices.Delete(l.waiting, at, at+1)
	} else {
		l.next() // its turn came meanwhile
	}
	return context.Cause(ctx)
}

func (l *fairLock) release(account *turnTime, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account.used += took
	l.next()
}

func (l *fairLock) next() {
	l.taken = len(l.waiting) > 0
	if !l.taken {
		return
	}
	w := slices.MinFunc(l.waiting, func(a, b waiter) int { return cmp.Compare(a.account.used, b.account.used) })
	l.waiting = slices.DeleteFunc(l.waiting, func(other waiter) bool { return other == w })
	l.floor = w.account.used
	close(w.ready)
}
