package schedule

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/notify"
)

// timetable knows when each schedule is due. Intervals go by the monotonic clock, so the date may jump.
type timetable struct {
	changed notify.Signal

	mu    sync.Mutex // no other lock is taken under it
	slots map[string]*slot
}

// slot also counts skips, which reach the disk with the schedule's next commit.
type slot struct {
	every    time.Duration // 0 without an interval
	due      time.Time
	calendar *calendar // nil without cron times
	unusable error     // why it has no calendar in spite of them
	listener *listener // nil unless sources start it
	trouble  troubleLog

	skips    int
	lastSkip string
	obstacle string // what the latest turn was skipped for; empty if it ran
}

// spread is a random delay. It keeps boards that were set up together, or that
// wake with the same sunrise, from meeting at their upstreams on every turn.
func spread(every time.Duration) time.Duration { return rand.N(max(min(every/2, 10*time.Minute), 1)) }

// restOfInterval is how long a schedule still has to wait when the node starts.
// Only the date could tell, so without a believable one it is due.
func restOfInterval(every time.Duration, lastStart, now time.Time) time.Duration {
	if !believable(lastStart) || now.Before(lastStart) {
		return 0
	}
	return max(every-now.Sub(lastStart), 0)
}

// plan adds a schedule, or changes the times of one.
func (t *timetable) plan(s api.Schedule, due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slots[s.Name] == nil {
		t.slots[s.Name] = &slot{skips: s.Skips, lastSkip: s.LastSkip}
	}
	t.slots[s.Name].every, t.slots[s.Name].due = time.Duration(s.Every), due
	t.changed.Raise()
}

// with calls do, under the lock, unless the schedule has been removed.
func (t *timetable) with(name string, do func(*slot)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.slots[name]; s != nil {
		do(s)
	}
}

// each calls visit under the lock.
func (t *timetable) each(visit func(name string, s *slot)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.slots {
		visit(name, s)
	}
}

func (t *timetable) names() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.slots))
}

func (t *timetable) drop(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.slots, name)
}

func (t *timetable) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.slots)
}

// advance returns the schedules that are due, each once however many turns it
// has missed, and when the next is. That is zero if there is none.
func (t *timetable) advance(now time.Time) (due []string, next time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, s := range t.slots {
		if s.every == 0 {
			continue
		}
		if late := now.Sub(s.due); late >= 0 {
			due, s.due = append(due, name), s.due.Add(late.Truncate(s.every)+s.every)
		}
		if next.IsZero() || s.due.Before(next) {
			next = s.due
		}
	}
	return due, next
}

// ran notes a turn that was taken.
func (t *timetable) ran(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.slots[name]; s.obstacle == "" {
		s.lastSkip = ""
	} else {
		s.obstacle = ""
	}
}

// skipped notes a turn that was not, and reports whether its obstacle is a new one.
func (t *timetable) skipped(name, obstacle, why string) (news bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.slots[name]
	news = obstacle != s.obstacle
	s.skips, s.lastSkip, s.obstacle = s.skips+1, why, obstacle
	return news
}

// heldUpBy reports whether the latest turn was skipped for that obstacle.
func (t *timetable) heldUpBy(name, obstacle string) (same bool) {
	t.with(name, func(s *slot) { same = s.obstacle == obstacle })
	return same
}

// report brings a stored schedule's skips up to date, and returns when its interval ends.
func (t *timetable) report(into *api.Schedule) (due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.slots[into.Name]; s != nil {
		into.Skips, into.LastSkip, due = s.skips, s.lastSkip, s.due
	}
	return due
}
