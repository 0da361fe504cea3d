package driverutil

import (
	"context"
	"sync"
)

// Lock is a mutex that can be waited for with a context. Create it with make(Lock, 1).
type Lock chan struct{}

// Acquire waits until the lock is free or ctx ends.
func (l Lock) Acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release unlocks it.
func (l Lock) Release() { <-l }

// RefCounts counts, by name, the machines that need a template, an instance or a folder.
type RefCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

// Hold keeps name from being pruned until release is called.
func (r *RefCounts) Hold(name string) (release func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.counts == nil {
			r.counts = map[string]int{}
		}
		r.counts[name] += n
		if r.counts[name] == 0 {
			delete(r.counts, name)
		}
	}
	add(1)
	return func() { add(-1) }
}

// IfNotHeld calls do unless name is held. Every Hold waits until do has returned.
func (r *RefCounts) IfNotHeld(name string, do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts[name] == 0 {
		do()
	}
}

// IsHeld reports whether some machine needs name.
func (r *RefCounts) IsHeld(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.counts[name] > 0
}
