package space

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Pool is room that accounts share. It is told of claims but not of removals, so it is measured anew before any refusal.
type Pool interface {
	Free() int64
	Take(bytes int64)
	Remeasure()
}

// Share is how much one account may hold, as a part of what it holds and what is free together.
// Whatever some accounts take, that leaves room for the next.
type Share float64

// The shares.
const (
	Third Share = 1.0 / 3 // for what a task can do without
	Half  Share = 1.0 / 2
	Most  Share = 3.0 / 4
	All   Share = 1 // for the node's owner
)

// The causes of a refusal.
var (
	ErrShare = errors.New("its share is used up")
	ErrFull  = errors.New("no room is left")
)

// Refusal is a claim that does not fit. It matches ErrFull if the pool has no room for anyone, and else ErrShare.
type Refusal struct {
	Pool, Remedy       string
	Held, Wanted, Free int64
	cause              error
}

func (r *Refusal) Error() string {
	if errors.Is(r.cause, ErrFull) {
		return fmt.Sprintf("%s is full: %v more do not fit (%s)", r.Pool, Rounded(r.Wanted), r.Remedy)
	}
	return fmt.Sprintf("the task has used up its share of %s: it would hold %v, and %v are left for all (%s)",
		r.Pool, Rounded(r.Held+r.Wanted), Rounded(r.Free), r.Remedy)
}

func (r *Refusal) Unwrap() error { return r.cause }

// Refused reports whether err is a claim that did not fit.
func Refused(err error) bool { return errors.Is(err, ErrShare) || errors.Is(err, ErrFull) }

// Rounded is a size to show.
func Rounded(bytes int64) units.Size {
	unit := units.MiB
	if bytes < 10<<20 {
		unit = units.KiB
	}
	return (units.Size(max(bytes, 0)) + unit - 1) / unit * unit
}

// Account is what one holder has of a pool. Set the exported fields before using it. A nil Account grants everything.
type Account struct {
	Pool         Pool
	Name, Remedy string // of the pool, for a Refusal
	// Measure returns what the holder has stored. It may be nil, as may Reclaim.
	Measure func() int64
	// Reclaim tries to free some bytes, for a holder that would then have so many in all.
	Reclaim func(short, holding int64)

	spooling atomic.Int64

	mu      sync.Mutex
	held    int64 // as last measured, and what has been claimed since
	known   bool
	refused time.Time
}

// Step is how much a writer claims at a time, since each claim asks the file system.
const Step = 64 << 10

// Claim takes room for bytes that are about to be written.
func (a *Account) Claim(bytes int64, share Share) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.makeRoom(bytes, share); err != nil {
		return err
	}
	a.held += bytes
	a.Pool.Take(bytes)
	return nil
}

// Check is Claim that takes nothing, to refuse what will not fit before any of it is written.
func (a *Account) Check(bytes int64, share Share) error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.makeRoom(bytes, share)
}

func (a *Account) makeRoom(bytes int64, share Share) error {
	const refusalPause = 250 * time.Millisecond // keeps a loop of refusals from occupying the node
	if !a.known {
		a.held, a.known = a.measure(), true
	}
	if a.short(bytes, share) <= 0 {
		return nil
	}
	time.Sleep(refusalPause - time.Since(a.refused))
	a.held = a.measure()
	a.Pool.Remeasure()
	if short := a.short(bytes, share); short > 0 && a.Reclaim != nil {
		a.Reclaim(short, a.held+bytes)
		a.held = a.measure()
		a.Pool.Remeasure()
	}
	if a.short(bytes, share) <= 0 {
		return nil
	}
	a.refused = time.Now()
	refusal := &Refusal{Pool: a.Name, Remedy: a.Remedy, Held: a.held, Wanted: bytes, Free: a.Pool.Free(), cause: ErrShare}
	if refusal.Free <= 0 || share == All {
		refusal.cause = ErrFull
	}
	return refusal
}

func (a *Account) measure() int64 {
	if a.Measure == nil {
		return a.spooling.Load()
	}
	return a.Measure() + a.spooling.Load()
}

// short is how much more would have to be free.
func (a *Account) short(bytes int64, share Share) int64 {
	return int64(float64(a.held+bytes)/float64(share)) - a.held - a.Pool.Free()
}

// Meter returns a function that is told of each write beforehand, and claims a Step at a time.
// Its first bytes need no claim. Only one goroutine may call it.
func (a *Account) Meter(share Share, first int64) func(bytes int64) error {
	credit := first
	return func(bytes int64) error {
		if bytes > credit {
			more := max(bytes-credit, Step)
			if err := a.Claim(more, share); err != nil {
				return err
			}
			credit += more
		}
		credit -= bytes
		return nil
	}
}

// Spool claims room for all that is read through it, for a file that Measure does not see until done is called.
func (a *Account) Spool(r io.Reader, share Share) (_ io.Reader, done func()) {
	if a == nil {
		return r, func() {}
	}
	var total int64
	meter := a.Meter(share, 0)
	spooled := Metered(r, func(bytes int64) error {
		if err := meter(bytes); err != nil {
			return err
		}
		total += bytes
		a.spooling.Add(bytes)
		return nil
	})
	return spooled, sync.OnceFunc(func() { a.spooling.Add(-total) })
}

// Metered tells meter of all that is read, and fails if that does.
func Metered(r io.Reader, meter func(bytes int64) error) io.Reader { return meteredReader{r, meter} }

type meteredReader struct {
	source io.Reader
	meter  func(int64) error
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	if refusal := m.meter(int64(n)); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// MeteredWriter tells meter of each write beforehand, and fails if that does.
func MeteredWriter(w io.Writer, meter func(bytes int64) error) io.Writer {
	return meteredWriter{w, meter}
}

type meteredWriter struct {
	sink  io.Writer
	meter func(int64) error
}

func (m meteredWriter) Write(p []byte) (int, error) {
	if err := m.meter(int64(len(p))); err != nil {
		return 0, err
	}
	return m.sink.Write(p)
}
