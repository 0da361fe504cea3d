package approval

import (
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/store"
)

const runningTimeKey = "running-time"

// clock ages proposals on a board that may not know the date. It counts the
// time that the node has run, over all its starts.
type clock struct {
	now     func() time.Time
	synced  func() bool
	boot    string
	earlier time.Duration // the running time of earlier starts
	started time.Duration
}

// sinceBoot goes on through a suspend, which Go's monotonic clock does not.
func sinceBoot() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return time.Duration(t.Nano())
}

func (c *clock) start(tx *bolt.Tx, now func() time.Time) error {
	c.now, c.synced, c.boot, c.started = now, clockIsSynced, bootID(), sinceBoot()
	if err := store.Meta.Get(tx, runningTimeKey, &c.earlier); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

func (c *clock) running() time.Duration { return c.earlier + sinceBoot() - c.started }

// beforeStart reports whether a stored running time is of an earlier start.
func (c *clock) beforeStart(at time.Duration) bool { return at <= c.earlier }

func (c *clock) save(tx *bolt.Tx) error { return store.Meta.Put(tx, runningTimeKey, c.running()) }

// left is how long a proposal has until it expires. Only the date can tell how
// long the node was off, so it is asked for that alone, and only if believable.
// Under a grant's own expire, one whose age is not known has no time left.
func (c *clock) left(e *Entry) time.Duration {
	const firstBelievableYear = 2025
	left := e.Lifetime() - (c.running() - e.Born)
	if e.StrictExpiry {
		age, known := c.age(e)
		if !known {
			return 0
		}
		return min(left, e.Lifetime()-age)
	}
	if c.beforeStart(e.Born) && e.Created.Year() >= firstBelievableYear {
		left = min(left, e.Expires.Sub(c.now()))
	}
	return left
}
