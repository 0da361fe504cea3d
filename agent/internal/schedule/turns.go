package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

// storeDelay is how long a run may wait for its VM before it is stored.
const storeDelay = time.Second

// Open plans each schedule's next turn. It calls sweep with the folder of their inputs, and the files there that are in use.
func (s *Scheduler) Open(sweep func(dir string, keep map[string]bool)) error {
	s.timetable.slots, s.readDate = map[string]*slot{}, readDate
	all, err := s.all()
	if err != nil {
		return err
	}
	now, inputs := time.Now(), map[string]bool{}
	for _, stored := range all {
		every := time.Duration(stored.Every)
		s.plan(stored, cmp.Or(restOfInterval(every, stored.LastStart, now), spread(every)))
		inputs[stored.Inputs] = true
	}
	sweep(s.Home.Path(schedulesDir), inputs)
	return nil
}

// wakeup is what one pass over the schedules leaves for the next.
type wakeup struct {
	at      time.Time // zero if no time is due
	onTasks bool      // a change waits for a run to end
	queued  bool      // a run may have been queued
}

func (w *wakeup) within(wait time.Duration) {
	if at := time.Now().Add(wait); w.at.IsZero() || at.Before(w.at) {
		w.at = at
	}
}

// Run gives the schedules their turns, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	// floodPause spaces out the passes that start nothing, as those for a flood of messages do.
	const floodPause = 20 * time.Millisecond
	defer s.keepWaitingChanges(context.WithoutCancel(ctx))
	var overdue <-chan time.Time
	for ctx.Err() == nil {
		changed, heard, tasks := s.timetable.changed.Next(), s.Sources.Changed(), s.Tasks.Changed()
		next := s.takeTurns(ctx)
		var alarm <-chan time.Time
		if !next.at.IsZero() {
			alarm = time.After(time.Until(next.at))
		}
		if !next.onTasks {
			tasks = nil
		}
		if next.queued && overdue == nil {
			overdue = time.After(storeDelay)
		} else if !next.queued {
			retry.Sleep(ctx, floodPause)
		}
		select {
		case <-overdue:
			overdue = nil
			if s.storeWaiting() {
				overdue = time.After(storeDelay)
			}
		case <-alarm:
		case <-changed:
		case <-heard:
		case <-tasks:
		case <-ctx.Done():
		}
	}
}

// takeTurns is one pass over the schedules.
func (s *Scheduler) takeTurns(ctx context.Context) (next wakeup) {
	s.changing.Lock()
	defer s.changing.Unlock()
	due, at := s.timetable.advance(time.Now())
	for _, name := range due {
		s.takeTurn(ctx, name)
	}
	next.at, next.queued = at, len(due) > 0
	s.takeCronTurns(ctx, &next)
	s.takeChangeTurns(ctx, &next)
	s.auditTroubles(&next)
	return next
}

// takeTurn is the turn at the end of an interval.
func (s *Scheduler) takeTurn(ctx context.Context, name string) { s.takeTurnFor(ctx, name, "") }

// takeTurnFor queues a schedule's next run, or notes why not.
func (s *Scheduler) takeTurnFor(ctx context.Context, name, trigger string) {
	r, spec, inputs, err := s.nextRun(ctx, name)
	if err != nil {
		s.skip(name, "", err.Error(), err.Error())
		return
	}
	r.Trigger = trigger
	switch before := s.ahead(r); {
	case before == nil:
	case before.Change != nil && before.State != api.Parked:
		queueBehind(r, before) // a change can come at any time, and must not cost the turn
	default:
		s.skip(name, before.ID, before.ID+string(before.State), whyBlocked(before, spec))
		return
	}
	if err := s.enqueue(r, spec, inputs); err != nil {
		s.skip(name, "", err.Error(), err.Error())
	}
}

func whyBlocked(before *taskstore.Record, spec *task.Spec) string {
	switch {
	case before.State != api.Running && before.Reason != "":
		return fmt.Sprintf("run %s is %s: %s", before.ID, before.State, before.Reason)
	case spec.Every == 0:
		return fmt.Sprintf("run %s is still going when the next is due (space out the times of at, or shorten the task)", before.ID)
	}
	return fmt.Sprintf("run %s is still going when the next is due after %v (raise every, or shorten the task)", before.ID, spec.Every)
}

// enqueue queues a run from nextRun. It waits like any task, for room and for the governor.
func (s *Scheduler) enqueue(r *taskstore.Record, spec *task.Spec, inputs string) error {
	a, err := s.stage(spec, inputs)
	if err != nil {
		return fmt.Errorf("its folder cannot be made: %w", bareErrno(err))
	}
	s.timetable.ran(r.Schedule)
	a.Replace = s.replaceOldRuns(r.Schedule)
	s.Queue.Enqueue(s.Tasks.AddLater(r, a), nil)
	return nil
}

// stage makes a run's folder, with a link to its schedule's inputs.
func (s *Scheduler) stage(spec *task.Spec, inputs string) (*taskstore.Staged, error) {
	return s.Tasks.Stage(spec, func(dir string) error {
		if inputs == "" {
			return nil
		}
		return errors.Join(os.Link(s.Home.Path(schedulesDir, inputs), filepath.Join(dir, taskstore.InputsFile)), durable.Sync(dir))
	})
}

// bareErrno drops the passing file name from an error of the system's, so that one fault reads the same each time.
func bareErrno(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func (s *Scheduler) nextRun(ctx context.Context, name string) (_ *taskstore.Record, _ *task.Spec, inputs string, err error) {
	cfg, err := s.Config.Current()
	if err != nil {
		return nil, nil, "", err
	}
	var stored record
	spec := &task.Spec{}
	err = s.DB.View(func(tx *bolt.Tx) error {
		return errors.Join(schedules.Get(tx, name, &stored), store.Specs.Get(tx, specKey(name), spec))
	})
	if err != nil {
		return nil, nil, "", err
	}
	installer, err := s.installer(cfg, stored)
	if err != nil {
		return nil, nil, "", err
	}
	r := taskstore.NewRecord(cfg, installer, spec)
	follow(&r, spec)
	r.Restored, r.InputsSum = stored.Restored, stored.InputsSum
	return &r, spec, stored.Inputs, cmp.Or(s.Queue.CheckRoom(cfg, spec), s.Budget.Admit(ctx, s.Budget.Account(name)))
}

// skip audits only the first turn that an obstacle costs: a night without power must not fill the log.
func (s *Scheduler) skip(name, task, obstacle, why string) {
	if !s.timetable.skipped(name, obstacle, why) {
		return
	}
	if err := s.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Schedule, Task: task, State: "skipped", Detail: name + ": " + why})
		return s.amend(tx, name, func(*record) {})
	}); err != nil {
		slog.Error("audit a skipped turn", "schedule", name, "cause", why, "error", err)
	}
}

// storeWaiting stores the runs that have to wait, so that they can be shown and
// cancelled. It reports whether any are too young to tell.
func (s *Scheduler) storeWaiting() (again bool) {
	for _, h := range s.Tasks.Handles(taskstore.Unstored) {
		if time.Since(h.Snapshot().Created).Abs() < storeDelay/2 {
			again = true
		} else {
			_ = h.StoreNow() // its start tries again, and status reports a failing database
		}
	}
	return again
}
