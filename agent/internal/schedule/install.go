package schedule

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

// Sequence is for the queue's hook of that name. It installs a schedule, or queues a task behind those that carry its state.
func (s *Scheduler) Sequence(cfg *config.Config, by taskstore.Principal, r *taskstore.Record, staged *taskstore.Staged, lent []api.Secret) error {
	marks, err := s.presentMarks(cfg, r, staged.Spec) // this may wait for a broker, so it comes before the lock
	if err != nil {
		return err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	follow(r, staged.Spec)
	if staged.Spec.Scheduled() {
		return s.install(cfg, by, r, staged, marks)
	}
	queueBehind(r, s.ahead(r))
	return s.Queue.Add(r, staged, lent)
}

// install stores a schedule in one commit with its first run, r. If that is not to start at once, r keeps only its names.
func (s *Scheduler) install(cfg *config.Config, by taskstore.Principal, r *taskstore.Record, a *taskstore.Staged, marks map[string]source.Mark) error {
	inputs, err := s.shelveInputs(a.Dir)
	unused := inputs
	defer func() { s.dropInputs(unused) }()
	if err != nil {
		return err
	}
	spec, outdated := a.Spec, s.notBegun(r.Name)
	messages := s.inheritMarks(r.Name, marks, outdated)
	along := a.Along
	var stored record
	a.Along = func(tx *audit.Tx) error {
		if along != nil {
			if err := along(tx); err != nil {
				return err
			}
		}
		done := "replaced"
		switch err := schedules.Get(tx.Tx, r.Name, &stored); {
		case errors.Is(err, store.ErrNotFound) && s.timetable.count() >= cfg.Limits.Schedules:
			return errkind.Conflict("the node has %d schedules already (limits.schedules in hutch.yaml)", s.timetable.count())
		case errors.Is(err, store.ErrNotFound):
			done = "installed"
		case err != nil:
			return err
		case !stored.yieldsTo(by):
			return errkind.Conflict("schedule %s is %s's (choose another name)", stored.Name, stored.Owner)
		}
		replaced := stored.Inputs
		stored.Restored, stored.Revoked = false, false
		tx.OnCommit(func() { unused = replaced })
		stored.Name, stored.Inputs, stored.InputsSum = r.Name, inputs, r.InputsSum
		stored.Every, stored.At, stored.Timezone, stored.On, stored.Cooldown = spec.Every, spec.At, spec.Timezone, spec.On, spec.Cooldown
		stored.Seen, stored.Passed = marks, s.readDate().now
		stored.Owner, stored.OwnerUID, stored.Trusted = by.Name, by.UID, by.Admin
		tx.Record(audit.Record{Kind: audit.Schedule, Task: r.ID, State: done, Principal: by.Name, Detail: stored.Name + ": " + stored.When()})
		return errors.Join(schedules.Put(tx.Tx, stored.Name, stored), store.Specs.Put(tx.Tx, specKey(stored.Name), spec))
	}
	if spec.StartsAtOnce() {
		queueBehind(r, s.ahead(r, outdated...))
		a.Replace = s.replaceOldRuns(r.Schedule)
		err = s.Queue.Add(r, a, nil)
	} else {
		r.Task = api.Task{Name: r.Name, Node: r.Node, Owner: r.Owner, Repetition: r.Repetition, Steps: []api.Step{}}
		err = s.DB.Commit(a.Along)
	}
	if err != nil {
		return err
	}
	every := time.Duration(spec.Every)
	s.plan(stored, every+spread(every))
	s.timetable.with(stored.Name, func(slot *slot) {
		if slot.listener != nil {
			slot.listener.inherited = messages
		}
	})
	s.cancelAll(by, outdated)
	return nil
}

// plan enters a stored schedule in the timetable. If it has an interval, the next ends after wait.
func (s *Scheduler) plan(stored record, wait time.Duration) {
	s.timetable.plan(stored.Schedule, time.Now().Add(wait))
	calendar, err := calendarOf(stored)
	s.timetable.with(stored.Name, func(slot *slot) {
		slot.calendar, slot.unusable, slot.listener, slot.trouble = calendar, err, listenerOf(stored), newTroubleLog(stored.Impaired)
	})
	s.followSources()
}

// shelveInputs gives the inputs in a task's folder a second name, which it returns, or "" if there are none.
func (s *Scheduler) shelveInputs(dir string) (string, error) {
	name := store.NewID() + ".tar"
	if err := durable.Mkdir(s.Home.Path(schedulesDir)); err != nil {
		return "", err
	}
	err := os.Link(filepath.Join(dir, taskstore.InputsFile), s.Home.Path(schedulesDir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return name, errors.Join(err, durable.Sync(s.Home.Path(schedulesDir)))
}

func (s *Scheduler) dropInputs(name string) {
	if name != "" {
		_ = os.Remove(s.Home.Path(schedulesDir, name))
	}
}

func (s *Scheduler) cancelAll(by taskstore.Principal, ids []string) {
	for _, id := range ids {
		if _, err := s.Queue.Cancel(by, id); err != nil {
			slog.Warn("cancel a run of an outdated schedule", "task", id, "error", err)
		}
	}
}

// Remove ends a schedule, if by owns it or is an admin. A run that has
// begun goes on, and the earlier ones stay, as does the state. along, unless it is nil, commits with the removal.
func (s *Scheduler) Remove(by taskstore.Principal, name string, along func(*audit.Tx) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	stored, err := s.owned(by, name)
	if err != nil {
		return err
	}
	if err := s.DB.Commit(func(tx *audit.Tx) error {
		if along != nil {
			if err := along(tx); err != nil {
				return err
			}
		}
		tx.Record(audit.Record{Kind: audit.Schedule, State: "removed", Principal: by.Name, Detail: name})
		return errors.Join(schedules.In(tx.Tx).Delete([]byte(name)), store.Specs.In(tx.Tx).Delete([]byte(specKey(name))))
	}); err != nil {
		return err
	}
	s.timetable.drop(name)
	s.followSources()
	s.dropInputs(stored.Inputs)
	s.cancelAll(by, s.notBegun(name))
	return nil
}

func noSchedule(name string, others []record) error {
	var names []string
	for _, stored := range others {
		names = append(names, stored.Name)
	}
	remedy := "see hutch schedule ls"
	if nearest := text.Nearest(name, names); nearest != "" {
		remedy = "did you mean " + nearest + "?"
	}
	return fmt.Errorf("schedule %s: %w (%s)", text.Clip(name, 128), store.ErrNotFound, remedy)
}
