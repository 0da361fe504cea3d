package mqtt

import (
	"context"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/retry"
)

// Keep calls use with one connection after another until ctx ends, and failed with what ended each try.
// use returns when it is done with its connection, or when that has ended.
func Keep(ctx context.Context, o broker.Options, as func() Client, use func(*Conn) error, failed func(error)) {
	// A link that flaps is tried again soon. After many short connections in a row it backs off, since each costs bytes.
	const settled, mostFlaps = time.Minute, 20
	flaps := 0
	backoff := retry.Backoff{Least: 250 * time.Millisecond, Most: 2 * time.Minute}
	for {
		conn, err := Dial(ctx, o, as())
		if err == nil {
			began := time.Now()
			err = use(conn)
			conn.Close()
			if time.Since(began) > settled {
				flaps = 0
			}
			flaps++
			if flaps <= mostFlaps {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		failed(err)
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
	}
}
