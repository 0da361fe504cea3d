package schedule

import (
	"context"
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/cron"
)

// calendarOf returns nil for a schedule without cron times.
func calendarOf(stored record) (*calendar, error) {
	if stored.At == "" {
		return nil, nil
	}
	zone, err := cron.Zone(stored.Timezone)
	if err != nil {
		return nil, err
	}
	times, err := cron.Parse(stored.At, zone)
	if err != nil {
		return nil, err
	}
	return &calendar{times, stored.calendarPlace}, nil
}

// takeCronTurns gives a turn to each schedule whose time has come.
func (s *Scheduler) takeCronTurns(ctx context.Context, next *wakeup) {
	type turn struct{ due, missed time.Time }
	turns := map[string]turn{}
	s.timetable.each(func(name string, slot *slot) {
		if slot.calendar == nil {
			return
		}
		today := s.readDate()
		due, missed := slot.calendar.advance(today)
		turns[name] = turn{due, missed}
		next.within(dateCheck)
		if coming := slot.calendar.next(today); !coming.IsZero() {
			next.within(coming.Sub(today.now))
		}
	})
	for name, t := range turns {
		switch {
		case !t.due.IsZero():
			s.takeTurnFor(ctx, name, "at "+t.due.Format(time.RFC3339))
			next.queued = true
		case !t.missed.IsZero():
			why := fmt.Sprintf("its time %s was missed by over an hour: the node was down, or its clock jumped", t.missed.Format(time.RFC3339))
			s.skip(name, "", why, why)
		}
	}
}
