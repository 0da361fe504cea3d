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
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

// storeDelay is how long a run may wait for its VM before it is stored.
const storeDelay = time.Second

// Open plans each schedule's next turn. It calls sweep with the folder of their inputs, and the files there that are in use.
func (s *Scheduler) Open(sweep func(dir string, keep map[string]bool)) error {
	s.timetable.slots = map[string]*slot{}
	all, err := s.all()
	if err != nil {
		return err
	}
	now, inputs := time.Now(), map[string]bool{}
	for _, stored := range all {
		every := time.Duration(stored.Every)
		s.timetable.plan(stored.Schedule, now.Add(cmp.Or(restOfInterval(every, stored.LastStart, now), spread(every))))
		inputs[stored.Inputs] = true
	}
	sweep(s.Home.Path(schedulesDir), inputs)
	return nil
}

// Run gives the schedules their turns, until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var overdue <-chan time.Time
	for ctx.Err() == nil {
		changed := s.timetable.changed.Next()
		s.changing.Lock()
		due, next := s.timetable.advance(time.Now())
		for _, name := range due {
			s.takeTurn(ctx, name)
		}
		s.changing.Unlock()
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		if len(due) > 0 && overdue == nil {
			overdue = time.After(storeDelay)
		}
		select {
		case <-overdue:
			overdue = nil
			if s.storeWaiting() {
				overdue = time.After(storeDelay)
			}
		case <-alarm:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// takeTurn queues a schedule's next run, or notes why not. The run waits like
// any task, for room and for the governor.
func (s *Scheduler) takeTurn(ctx context.Context, name string) {
	r, spec, inputs, err := s.nextRun(ctx, name)
	if err != nil {
		s.skip(name, "", err.Error(), err.Error())
		return
	}
	if before := s.ahead(r); before != nil {
		why := fmt.Sprintf("run %s is still going when the next is due after %v (raise every, or shorten the task)", before.ID, spec.Every)
		if before.State != api.Running && before.Reason != "" {
			why = fmt.Sprintf("run %s is %s: %s", before.ID, before.State, before.Reason)
		}
		s.skip(name, before.ID, before.ID+string(before.State), why)
		return
	}
	a, err := s.Tasks.Stage(spec, func(dir string) error {
		if inputs == "" {
			return nil
		}
		return errors.Join(os.Link(s.Home.Path(schedulesDir, inputs), filepath.Join(dir, taskstore.InputsFile)), durable.Sync(dir))
	})
	if err != nil {
		why := "its folder cannot be made: " + bareErrno(err).Error()
		s.skip(name, "", why, why)
		return
	}
	s.timetable.ran(name)
	a.Replace = s.replaceOldRuns(name)
	s.Queue.Enqueue(s.Tasks.AddLater(r, a), nil)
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
