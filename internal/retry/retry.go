// Package retry spaces out attempts.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff gives waits that double from Least to Most. Each is jittered, so that a fleet does not return all at once.
type Backoff struct {
	Least, Most time.Duration
	ceiling     time.Duration
}

// Next is from half of the present ceiling up to all of it.
func (b *Backoff) Next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, b.Least), b.Most)
	return b.ceiling/2 + rand.N(b.ceiling/2)
}

// Reset starts again from Least.
func (b *Backoff) Reset() { b.ceiling = 0 }

// Sleep waits for d. It returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
