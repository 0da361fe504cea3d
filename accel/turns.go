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

// Account is the worker's time that one task has had. Its zero value is ready.
type Account struct{ used time.Duration } // under turns.mu

// turns lets in one call at a time: that of the account which has had the least time.
// So a task with many calls, or long ones, gets no more than its share.
type turns struct {
	mu      sync.Mutex
	taken   bool
	floor   time.Duration // where the latest turn began; an account that was away saves nothing up
	waiting []waiter
}

type waiter struct {
	account *Account
	ready   chan struct{}
}

const maxWaiting = 1024

func (t *turns) take(ctx context.Context, account *Account) error {
	t.mu.Lock()
	if len(t.waiting) >= maxWaiting && ctx.Done() != nil {
		t.mu.Unlock()
		return errno.New(syscall.EAGAIN, "%d calls are waiting for the models already (try again)", maxWaiting)
	}
	account.used = max(account.used, t.floor)
	w := waiter{account, make(chan struct{})}
	t.waiting = append(t.waiting, w)
	if !t.taken {
		t.next()
	}
	t.mu.Unlock()
	select {
	case <-w.ready:
		return nil
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if at := slices.Index(t.waiting, w); at >= 0 {
		t.waiting = slices.Delete(t.waiting, at, at+1)
	} else {
		t.next() // its turn came meanwhile
	}
	return context.Cause(ctx)
}

func (t *turns) give(account *Account, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	account.used += took
	t.next()
}

func (t *turns) next() {
	if t.taken = len(t.waiting) > 0; !t.taken {
		return
	}
	w := slices.MinFunc(t.waiting, func(a, b waiter) int { return cmp.Compare(a.account.used, b.account.used) })
	t.waiting = slices.DeleteFunc(t.waiting, func(other waiter) bool { return other == w })
	t.floor = w.account.used
	close(w.ready)
}
