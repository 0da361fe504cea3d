package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

// A schedule's counts are kept, and its old runs pruned, within the two commits
// that a run makes anyway. Each commit costs the flash some 60 KiB.

// amend changes a stored schedule, unless it has been removed.
func (s *Scheduler) amend(tx *audit.Tx, name string, change func(*record)) error {
	var stored record
	if err := schedules.Get(tx.Tx, name, &stored); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	s.timetable.report(&stored.Schedule)
	s.timetable.with(name, func(slot *slot) {
		if slot.calendar != nil {
			stored.calendarPlace = slot.calendar.calendarPlace
		}
		if slot.listener != nil && !slot.listener.queued {
			stored.Began = slot.listener.began
		}
	})
	change(&stored)
	return schedules.Put(tx.Tx, name, stored)
}

// replaceOldRuns returns the hook that counts a schedule's new run, and removes the runs past limits.runs.
func (s *Scheduler) replaceOldRuns(name string) func() taskstore.Replacement {
	return func() taskstore.Replacement {
		var surplus []string
		if cfg, err := s.Config.Current(); err == nil {
			var stored record
			_ = s.DB.View(func(tx *bolt.Tx) error { return schedules.Get(tx, name, &stored) }) // a new one has no runs
			surplus = stored.Kept[:max(len(stored.Kept)+1-cfg.Limits.Runs, 0)]
		}
		old, release := s.Pruner.OldRuns(surplus)
		replacement := taskstore.Replacement{Done: release, Change: func(tx *audit.Tx, r *taskstore.Record) error { return s.countStart(tx, r, old) }}
		if len(old) > 0 {
			replacement.Detail = "; pruned " + strings.Join(slices.Sorted(maps.Keys(old)), ", ")
		}
		return replacement
	}
}

// countStart enters a new run, and removes the old ones.
func (s *Scheduler) countStart(tx *audit.Tx, r *taskstore.Record, old map[string]func(*audit.Tx) error) (err error) {
	// Older runs that have to stay are left to the node's retention, so that the list stays short through a long outage.
	const mostOverdue = 64
	most := s.Config.OrDefault().Limits.Runs + mostOverdue
	for _, erase := range old {
		err = errors.Join(err, erase(tx))
	}
	return errors.Join(err, s.amend(tx, r.Schedule, func(stored *record) {
		stored.Runs, stored.LastRun, stored.LastStart, stored.LastState = stored.Runs+1, r.ID, r.Created, r.State
		if r.Change != nil && stored.Seen != nil {
			stored.Seen[r.Change.Source] = r.Change.Mark
		}
		stored.Kept = append(slices.DeleteFunc(stored.Kept, func(id string) bool { return old[id] != nil }), r.ID)
		stored.Kept = stored.Kept[max(len(stored.Kept)-most, 0):]
	}))
}

// CountEnd adds to the commit that ends a task, if that is a schedule's run.
func (s *Scheduler) CountEnd(tx *audit.Tx, r *taskstore.Record) error {
	return s.amend(tx, r.Schedule, func(stored *record) {
		failure := ""
		if r.State == api.Failed && slices.Contains(stored.Kept, r.ID) {
			stored.Failures++
			failure = text.Clip(cmp.Or(r.Reason, fmt.Sprintf("exit code %d (hutch logs %s)", *r.ExitCode, r.ID)), 512)
			tx.Record(audit.Record{Kind: audit.Schedule, Task: r.ID, State: "failed", Detail: stored.Name + ": " + failure})
		}
		if stored.LastRun == r.ID {
			stored.LastState = r.State
		}
		if failure != "" || stored.LastRun == r.ID && r.State == api.Succeeded {
			stored.LastError = failure
		}
	})
}
