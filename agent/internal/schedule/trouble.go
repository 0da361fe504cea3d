package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/text"
)

// The pause between two records of a schedule's trouble doubles, so that a broker that comes and goes does not wear out the flash.
const leastTroublePause, mostTroublePause = 5 * time.Second, time.Hour

// troubleLog knows whether the audit log, and so the hub, has a schedule as impaired.
type troubleLog struct {
	impaired bool
	quiet    time.Time // no record before this
	pause    retry.Backoff
}

func newTroubleLog(impaired bool) troubleLog {
	l := troubleLog{impaired: impaired, pause: retry.Backoff{Least: leastTroublePause, Most: mostTroublePause}}
	if impaired { // its sources have yet to be tried
		l.quiet = time.Now().Add(leastTroublePause)
	}
	return l
}

// due reports whether the state needs a record now. If it needs one later, wait says when.
func (l *troubleLog) due(impaired bool, now time.Time) (record bool, wait time.Duration) {
	if impaired == l.impaired {
		return false, 0
	}
	if now.Before(l.quiet) {
		return false, l.quiet.Sub(now)
	}
	if now.Sub(l.quiet) > mostTroublePause {
		l.pause.Reset()
	}
	l.impaired, l.quiet = impaired, now.Add(l.pause.NextExact())
	return true, 0
}

// troubleOf says what keeps a schedule from starting when it should, as of now.
func (s *Scheduler) troubleOf(name string) (times, changes error) {
	var l listener
	s.timetable.with(name, func(slot *slot) {
		times = slot.unusable
		if slot.calendar != nil {
			times = slot.calendar.doubt(s.readDate())
		}
		if slot.listener != nil {
			l.seen = maps.Clone(slot.listener.seen)
		}
	})
	for _, source := range slices.Sorted(maps.Keys(l.seen)) {
		if cfg, err := s.Config.Current(); err == nil {
			changes = cmp.Or(changes, checkWatchable(cfg, source))
		}
		changes = cmp.Or(changes, s.Sources.Trouble(source))
	}
	if changes == nil && len(s.waiting(l)) > 0 {
		if run := s.runOf(name); run != nil && run.State == api.Parked {
			changes = fmt.Errorf("a change waits for run %s, which is parked: %s", run.ID, run.Reason)
		}
	}
	return times, changes
}

func (s *Scheduler) troubleText(name string) string {
	times, changes := s.troubleOf(name)
	switch {
	case times != nil && changes != nil:
		return text.Clip(fmt.Sprint(changes, "; ", times), 512)
	case times != nil || changes != nil:
		return text.Clip(cmp.Or(times, changes).Error(), 512)
	}
	return ""
}

// auditTroubles records that a schedule has become impaired, or has recovered. That also sends its row to the hub.
func (s *Scheduler) auditTroubles(next *wakeup) {
	for _, name := range s.timetable.names() {
		trouble, needed := s.troubleText(name), false
		s.timetable.with(name, func(slot *slot) {
			var wait time.Duration
			if needed, wait = slot.trouble.due(trouble != "", time.Now()); wait > 0 {
				next.within(wait)
			}
		})
		if !needed {
			continue
		}
		entry := audit.Record{Kind: audit.Schedule, State: "recovered", Detail: name}
		if trouble != "" {
			entry.State, entry.Detail = "impaired", name+": "+trouble
		}
		if err := s.DB.Commit(func(tx *audit.Tx) error {
			tx.Record(entry)
			return s.amend(tx, name, func(stored *record) { stored.Impaired = trouble != "" })
		}); err != nil {
			slog.Error("audit a schedule's trouble", "schedule", name, "trouble", trouble, "error", err)
		}
	}
}

// ClockProblem says why the cron times of some schedule cannot be relied on, or is nil.
func (s *Scheduler) ClockProblem() error {
	for _, name := range s.timetable.names() {
		if times, _ := s.troubleOf(name); times != nil {
			return times
		}
	}
	return nil
}

// SourceProblem says that changes of a source start no run, or is nil. Like Problem, it names no schedule.
func (s *Scheduler) SourceProblem() error {
	if err := s.Sources.Problem(); err != nil {
		return err
	}
	for _, name := range s.timetable.names() {
		if _, changes := s.troubleOf(name); changes != nil {
			return errors.New("changes of a source start no run of some schedule (hutch schedule ls says why)")
		}
	}
	return nil
}
