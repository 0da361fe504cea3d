package broker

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

// Keep calls use with one connection after another until ctx ends, and failed with what ended each try.
// use returns when it is done with its connection, or when that has ended.
func Keep(ctx context.Context, o Options, as func() Client, use func(*Conn) error, failed func(error)) {
	// A link that flaps is tried again soon. One that is only ever accepted and dropped costs bytes, so that ends.
	const settled, mostFlaps = time.Minute, 20
	flaps := 0
	backoff := Backoff{Least: 250 * time.Millisecond, Most: 2 * time.Minute}
	for {
		conn, err := Dial(ctx, o, as())
		if err == nil {
			began := time.Now()
			err = use(conn)
			conn.Close()
			if time.Since(began) > settled {
				flaps = 0
			}
			if flaps++; flaps <= mostFlaps {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		failed(err)
		select {
		case <-time.After(backoff.Next()):
		case <-ctx.Done():
			return
		}
	}
}
