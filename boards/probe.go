package boards

import (
	"errors"
	"fmt"
	"time"
)

var (
	errAbsent    = errors.New("it is not there")
	errNoReading = errors.New("it has nothing to tell for now") // as a battery that is charging
)

const (
	// briefWait is how long a reading waits for a sensor that has answered before.
	briefWait = 100 * time.Millisecond
	// grace is how long the last value stands in for a sensor that fails or is slow.
	grace = 2 * time.Second
)

// probe keeps a sensor that hangs from holding up its reader. It has at most one call under way.
type probe[T any] struct {
	read      func() (T, error)
	every     time.Duration // the least time between calls
	extraTime time.Duration // how much longer than grace a call may take

	pending chan outcome[T] // nil while no call is under way
	asked   time.Time
	last    outcome[T]
	good    time.Time // when the last call that gave a value began
}

type outcome[T any] struct {
	value T
	err   error
}

func (p *probe[T]) get() (T, error) {
	var wait time.Duration
	if p.pending == nil && time.Since(p.asked) >= p.every {
		wait = briefWait
		if p.asked.IsZero() {
			wait = grace + p.extraTime
		}
		done := make(chan outcome[T], 1)
		p.pending, p.asked = done, time.Now()
		go func() {
			value, err := p.read()
			done <- outcome[T]{value, err}
		}()
	}
	if p.pending != nil {
		p.await(wait)
	}
	return p.last.value, p.last.err
}

func (p *probe[T]) await(wait time.Duration) {
	timeout := time.After(wait)
	if len(p.pending) > 0 {
		timeout = nil
	}
	select {
	case got := <-p.pending:
		p.pending = nil
		if got.err == nil {
			p.last, p.good = got, p.asked
		} else if errors.Is(got.err, errNoReading) || time.Since(p.good) > grace+p.every {
			p.last = got
		}
	case <-timeout:
		if limit := grace + p.extraTime; time.Since(p.asked) >= limit {
			p.last = outcome[T]{err: fmt.Errorf("it has not answered in %v", limit)}
		}
	}
}

// missing reports whether err only means that this host never had the sensor.
func (p *probe[T]) missing(err error) bool { return errors.Is(err, errAbsent) && p.good.IsZero() }
