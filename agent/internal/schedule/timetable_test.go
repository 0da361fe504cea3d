package schedule

import (
	"slices"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
)

func TestMissedTurnsAreNotMadeUp(t *testing.T) {
	table, start := timetable{slots: map[string]*slot{}}, time.Now()
	table.plan(api.Schedule{Name: "a", Every: units.Duration(15 * time.Minute)}, start)
	for _, c := range []struct {
		at, next time.Duration
		due      []string
	}{
		{-time.Second, 0, nil},
		{0, 15 * time.Minute, []string{"a"}},
		{16 * time.Minute, 30 * time.Minute, []string{"a"}},
		{605 * time.Minute, 615 * time.Minute, []string{"a"}},
		{605 * time.Minute, 615 * time.Minute, nil},
	} {
		if due, next := table.advance(start.Add(c.at)); !slices.Equal(due, c.due) || next.Sub(start) != c.next {
			t.Errorf("at %v: %v are due, and the next at %v; want %v and %v", c.at, due, next.Sub(start), c.due, c.next)
		}
	}
}

func TestAStartTrustsOnlyABelievableDate(t *testing.T) {
	noon, epoch := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC), time.Unix(60, 0)
	for name, c := range map[string]struct {
		last, now time.Time
		rest      time.Duration
	}{
		"a short stop":        {noon, noon.Add(20 * time.Minute), 40 * time.Minute},
		"a long stop":         {noon, noon.Add(100 * time.Hour), 0},
		"booted in 1970":      {noon, epoch, 0},
		"always in 1970":      {epoch, epoch.Add(time.Second), 0},
		"the clock went back": {noon.AddDate(10, 0, 0), noon, 0},
	} {
		if rest := restOfInterval(time.Hour, c.last, c.now); rest != c.rest {
			t.Errorf("%s: waits %v, want %v", name, rest, c.rest)
		}
	}
}

func TestStartsAreSpread(t *testing.T) {
	for every, window := range map[time.Duration]time.Duration{time.Minute: 30 * time.Second, 24 * time.Hour: 10 * time.Minute} {
		var delays []time.Duration
		for range 1000 {
			delays = append(delays, spread(every))
		}
		if first, last := slices.Min(delays), slices.Max(delays); first > window/4 || last < window*3/4 || last >= window {
			t.Errorf("every %v: delays are from %v to %v, in a window of %v", every, first, last, window)
		}
	}
}
