package schedule

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/cron"
)

const (
	firstBelievableYear = 2025
	// lateLimit is how late a cron time may still start its run.
	lateLimit = time.Hour
	// correction is the least step back that is taken to mend a wrong date. After a smaller one, a schedule waits for the clock to catch up.
	correction = 3 * time.Hour
	// dateCheck is how soon a jump of the date is noticed. Timers go by the monotonic clock.
	dateCheck = 15 * time.Second
)

var (
	errNoDate      = errors.New("the clock has lost the date, so no cron time comes (run timedatectl set-ntp true, or fit a battery to the clock)")
	errClockBack   = errors.New("the clock has gone back, so cron times wait until it has caught up (set it, or install the schedule again)")
	errUnconfirmed = errors.New("no time service has confirmed the clock, so cron times may be off (run timedatectl set-ntp true)")
)

// date is a reading of the wall clock.
type date struct {
	now    time.Time // with no monotonic reading
	synced bool
}

func readDate() date {
	state, err := unix.Adjtimex(&unix.Timex{})
	return date{time.Now().Round(0), err == nil && state != unix.TIME_ERROR}
}

func believable(t time.Time) bool { return t.Year() >= firstBelievableYear }

// calendarPlace is how far a schedule has come through its cron times. It is stored, so a restart repeats none.
type calendarPlace struct {
	Passed  time.Time `json:"passed,omitzero"`   // all times up to this one are dealt with
	LastDue time.Time `json:"last_due,omitzero"` // the last that got a turn
}

// calendar gives each of a schedule's cron times at most one turn, whatever the clock does.
type calendar struct {
	times *cron.Times
	calendarPlace
}

func (c *calendar) after(t time.Time) time.Time {
	next := c.times.Next(t)
	if next.Equal(c.LastDue) { // the clock was ahead when this one came
		return c.times.Next(next)
	}
	return next
}

// next returns the time of the next turn, or zero if that is not known.
func (c *calendar) next(d date) time.Time {
	if !believable(d.now) || !believable(c.Passed) {
		return time.Time{}
	}
	return c.after(c.Passed)
}

// advance returns the latest time that has come, if it is recent enough for a turn, and else the first that was missed. Both may be zero.
func (c *calendar) advance(d date) (due, missed time.Time) {
	if !believable(d.now) {
		return due, missed
	}
	if !believable(c.Passed) || d.synced && c.Passed.Sub(d.now) > correction {
		c.Passed = d.now
	}
	first := c.after(c.Passed)
	if first.IsZero() || first.After(d.now) {
		return due, missed
	}
	from := c.Passed
	if d.now.Sub(from) > lateLimit {
		from = d.now.Add(-lateLimit)
	}
	for t := c.after(from); !t.IsZero() && !t.After(d.now); t = c.after(t) {
		due = t
	}
	c.Passed = d.now
	if due.IsZero() {
		return due, first
	}
	c.LastDue = due
	return due, missed
}

// doubt says why the clock cannot be trusted, or is nil.
func (c *calendar) doubt(d date) error {
	switch {
	case !believable(d.now):
		return errNoDate
	case c.Passed.Sub(d.now) > time.Minute:
		return errClockBack
	case !d.synced:
		return errUnconfirmed
	}
	return nil
}
