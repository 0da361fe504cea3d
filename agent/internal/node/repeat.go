package node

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

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

// admitPatience is how long a run may stay unstored without getting its place.
const admitPatience = time.Second

func (n *Node) openTimetable() error {
	n.timetable.slots = map[string]*slot{}
	stored, err := n.storedSchedules()
	if err != nil {
		return err
	}
	now, inputs := time.Now(), map[string]bool{}
	for _, s := range stored {
		every := time.Duration(s.Every)
		n.timetable.plan(s.Schedule, now.Add(cmp.Or(restOfInterval(every, s.LastStart, now), spread(every))))
		inputs[s.Inputs] = true
	}
	n.sweep(n.home.Path(schedulesDir), inputs)
	return n.sweepStates()
}

// repeat gives the schedules their turns, until ctx ends.
func (n *Node) repeat(ctx context.Context) {
	var overdue <-chan time.Time
	for ctx.Err() == nil {
		changed := n.timetable.changed.Next()
		n.timetable.changing.Lock()
		due, next := n.timetable.advance(time.Now())
		for _, name := range due {
			n.takeTurn(ctx, name)
		}
		n.timetable.changing.Unlock()
		var alarm <-chan time.Time
		if !next.IsZero() {
			alarm = time.After(time.Until(next))
		}
		if len(due) > 0 && overdue == nil {
			overdue = time.After(admitPatience)
		}
		select {
		case <-overdue:
			overdue = nil
			if n.storeWaiting() {
				overdue = time.After(admitPatience)
			}
		case <-alarm:
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// takeTurn queues a schedule's next run, or notes why not. The run waits like
// any task, for room and for the governor.
func (n *Node) takeTurn(ctx context.Context, name string) {
	r, spec, inputs, err := n.nextRun(ctx, name)
	if err != nil {
		n.skip(name, "", err.Error(), err.Error())
		return
	}
	if before := n.ahead(r); before != nil {
		why := fmt.Sprintf("run %s is still going when the next is due after %v (raise every, or shorten the task)", before.ID, spec.Every)
		if before.State != api.Running && before.Reason != "" {
			why = fmt.Sprintf("run %s is %s: %s", before.ID, before.State, before.Reason)
		}
		n.skip(name, before.ID, before.ID+string(before.State), why)
		return
	}
	a, err := n.prepare(spec, func(dir string) error {
		if inputs == "" {
			return nil
		}
		return errors.Join(os.Link(n.home.Path(schedulesDir, inputs), filepath.Join(dir, inputsFile)), durable.Sync(dir))
	})
	if err != nil {
		why := "its folder cannot be made: " + bareErrno(err).Error()
		n.skip(name, "", why, why)
		return
	}
	n.timetable.ran(name)
	n.enterUnstored(r, a)
}

// bareErrno drops the passing file name from an error of the system's, so that one fault reads the same each time.
func bareErrno(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func (n *Node) nextRun(ctx context.Context, name string) (_ *record, _ *task.Spec, inputs string, err error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return nil, nil, "", err
	}
	var s repeated
	spec := &task.Spec{}
	err = n.DB.View(func(tx *bolt.Tx) error {
		return errors.Join(schedules.Get(tx, name, &s), store.Specs.Get(tx, specKey(name), spec))
	})
	if err != nil {
		return nil, nil, "", err
	}
	installer, err := n.installer(cfg, s)
	if err != nil {
		return nil, nil, "", err
	}
	r := newRecord(cfg, installer, spec)
	r.follow(spec)
	r.Restored, r.InputsSum = s.Restored, s.InputsSum
	return &r, spec, s.Inputs, cmp.Or(n.checkRoom(cfg, spec), n.admitWork(ctx, n.diskAccount(name)))
}

// skip audits only the first turn that an obstacle costs: a night without power must not fill the log.
func (n *Node) skip(name, task, obstacle, why string) {
	if !n.timetable.skipped(name, obstacle, why) {
		return
	}
	if err := n.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Schedule, Task: task, State: "skipped", Detail: name + ": " + why})
		return n.amend(tx, name, func(*repeated) {})
	}); err != nil {
		slog.Error("audit a skipped turn", "schedule", name, "cause", why, "error", err)
	}
}

// storeWaiting stores the runs that have to wait, so that they can be shown and
// cancelled. It reports whether any are too young to tell.
func (n *Node) storeWaiting() (again bool) {
	for id := range n.timetable.unstored.Range {
		j, err := n.job(id.(string))
		if err != nil {
			continue
		}
		j.saving.Lock()
		n.mu.Lock()
		r, waits := j.clone(), j.run == nil && j.Number == 0 && !j.State.Ended()
		n.mu.Unlock()
		if waits && time.Since(r.Created).Abs() < admitPatience/2 {
			again = true
		} else if waits {
			_ = n.commit(j, &r, func(tx *audit.Tx) error { return put(tx, &r) }) // its start tries again, and status tells of the log
		}
		j.saving.Unlock()
	}
	return again
}
