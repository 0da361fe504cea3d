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
	return troubleLog{impaired: impaired, pause: retry.Backoff{Least: leastTroublePause, Most: mostTroublePause}}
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

// trouble is what keeps a schedule from starting when it should.
type trouble struct {
	times, changes error
	parked         error // a change waits for a run that waits for a person
	untried        bool  // the first try to follow some source has yet to end
}

// troubleOf is as of now.
func (s *Scheduler) troubleOf(name string) (t trouble) {
	var l listener
	s.timetable.with(name, func(slot *slot) {
		t.times = slot.unusable
		if slot.calendar != nil {
			t.times = slot.calendar.doubt(s.readDate())
		}
		if slot.listener != nil {
			l = slot.listener.clone()
		}
	})
	for _, source := range slices.Sorted(maps.Keys(l.seen)) {
		if cfg, err := s.Config.Current(); err == nil {
			unwatchable := checkWatchable(cfg, source)
			t.changes, t.untried = cmp.Or(t.changes, unwatchable), t.untried || unwatchable == nil && !s.Sources.Tried(cfg, source)
		}
		t.changes = cmp.Or(t.changes, s.Sources.Trouble(source))
	}
	if len(s.waiting(l)) > 0 {
		if run := s.runOf(name); run != nil && run.State == api.Parked {
			t.parked = fmt.Errorf("a change waits for run %s, which is parked: %s", run.ID, run.Reason)
		}
	}
	return t
}

func (t trouble) text() string {
	switch changes := cmp.Or(t.changes, t.parked); {
	case t.times != nil && changes != nil:
		return text.Clip(fmt.Sprint(changes, "; ", t.times), 512)
	case t.times != nil || changes != nil:
		return text.Clip(cmp.Or(t.times, changes).Error(), 512)
	}
	return ""
}

func (t trouble) readiness() api.Readiness {
	switch {
	case t.times != nil || t.changes != nil:
		return api.Impaired
	case t.untried:
		return api.Starting
	}
	return api.Ready
}

// auditTroubles records that a schedule has become impaired, or has recovered. That also sends its row to the hub.
func (s *Scheduler) auditTroubles(next *wakeup) {
	for _, name := range s.timetable.names() {
		now := s.troubleOf(name)
		trouble, needed := now.text(), false
		if trouble == "" && now.untried { // too early to say that it has recovered
			continue
		}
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
		if times := s.troubleOf(name).times; times != nil {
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
		if t := s.troubleOf(name); cmp.Or(t.changes, t.parked) != nil {
			return errors.New("changes of a source start no run of some schedule (hutch schedule ls says why)")
		}
	}
	return nil
}
