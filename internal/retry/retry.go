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
	half := b.NextExact() / 2
	return half + rand.N(half)
}

// NextExact is Next without the jitter.
func (b *Backoff) NextExact() time.Duration {
	b.ceiling = min(max(2*b.ceiling, b.Least), b.Most)
	return b.ceiling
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
