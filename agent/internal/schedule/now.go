package schedule

import (
	"context"
	"slices"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// RunNow starts a run out of turn, if by owns the schedule or is an admin. The run is its installer's, as any other, and the
// next turn stays when it was. A nil error means that the run is on disk. along, unless it is nil, commits with it.
func (s *Scheduler) RunNow(ctx context.Context, by taskstore.Principal, name string, along func(tx *audit.Tx, task string) error) (api.Task, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	if _, err := s.owned(by, name); err != nil {
		return api.Task{}, err
	}
	r, spec, inputs, err := s.nextRun(ctx, name)
	if err != nil {
		return api.Task{}, errkind.Conflict("schedule %s cannot run: %w", name, err)
	}
	if before := s.ahead(r); before != nil {
		return api.Task{}, errkind.Conflict("schedule %s has run %s, which is %s (wait for it to end, or cancel it)", name, before.ID, before.State)
	}
	r.Trigger = "by " + by.Name
	staged, err := s.stage(spec, inputs)
	if err != nil {
		return api.Task{}, err
	}
	defer staged.Discard()
	staged.Replace = s.replaceOldRuns(name)
	staged.Along = func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Schedule, Task: r.ID, State: "started", Principal: by.Name, Detail: name + ": out of turn"})
		if along == nil {
			return nil
		}
		return along(tx, r.ID)
	}
	err = s.Queue.Add(r, staged, nil)
	return r.Task, err
}

// owned returns a schedule if by may change it.
func (s *Scheduler) owned(by taskstore.Principal, name string) (record, error) {
	all, err := s.all()
	if err != nil {
		return record{}, err
	}
	all = slices.DeleteFunc(all, func(stored record) bool { return stored.Name != name && !stored.yieldsTo(by) })
	at := slices.IndexFunc(all, func(stored record) bool { return stored.Name == name })
	if at < 0 {
		return record{}, noSchedule(name, all)
	}
	if !all[at].yieldsTo(by) {
		return record{}, errkind.Conflict("schedule %s is %s's", name, all[at].Owner)
	}
	return all[at], nil
}
