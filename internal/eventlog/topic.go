package eventlog

import (
	"slices"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// A topic has Burst events at once, and then one for each Interval.
const (
	Burst    = 20
	Interval = 15 * time.Minute
)

// Topic is a state that can change without end, such as whether a node is online. Changes that come too fast
// share one later event, so the log always arrives at the true state. The caller stores it beside the events.
type Topic struct {
	Now        []string  `json:"now,omitempty"`
	Untold     int       `json:"untold,omitempty"` // changes since the last event
	SpentUntil time.Time `json:"spent_until,omitzero"`
}

// Set reports whether the state has changed. It keeps a bounded part of it.
func (t *Topic) Set(state []string) bool {
	const mostLines, longest = 32, 400
	kept := []string{}
	for _, line := range state[:min(len(state), mostLines)] {
		kept = append(kept, text.Clip(line, longest))
	}
	if slices.Equal(kept, t.Now) {
		return false
	}
	t.Now = kept
	t.Untold++
	return true
}

// Take reports whether an event is due now, and how many changes before the latest that stands for. Each event uses up an interval.
func (t *Topic) Take(now time.Time, interval time.Duration) (skipped int, due bool) {
	owed := max(t.SpentUntil.Sub(now), 0)
	if owed > Burst*interval { // the clock has gone back, or the interval was longer
		owed = (Burst - 1) * interval
	}
	if t.Untold == 0 || owed > (Burst-1)*interval {
		return 0, false
	}
	skipped = t.Untold - 1
	t.Untold, t.SpentUntil = 0, now.Add(owed+interval)
	return skipped, true
}

// List is the state, and never nil, so that an empty one shows in JSON.
func (t *Topic) List() []string { return append([]string{}, t.Now...) }
