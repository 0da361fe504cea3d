package space

import "sync"

// Quota is a limit on files of one kind. It is safe for concurrent use.
type Quota struct {
	Limit   func() int64
	Measure func() int64

	mu    sync.Mutex
	used  int64 // as last measured, and what has been claimed since
	known bool
}

// Free implements Pool.
func (q *Quota) Free() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.known {
		q.used, q.known = q.Measure(), true
	}
	return q.Limit() - q.used
}

// Take implements Pool.
func (q *Quota) Take(bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used += bytes
}

// Remeasure implements Pool.
func (q *Quota) Remeasure() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.known = false
}
