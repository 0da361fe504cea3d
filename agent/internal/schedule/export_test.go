package schedule

import (
	"context"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/task"
)

const StoreDelay = storeDelay

func (s *Scheduler) TakeTurn(ctx context.Context, name string) { s.takeTurn(ctx, name) }

func (s *Scheduler) StoreWaiting() bool { return s.storeWaiting() }

func (s *Scheduler) NextRun(ctx context.Context, name string) (*taskstore.Record, *task.Spec, string, error) {
	return s.nextRun(ctx, name)
}

// PassAt makes one pass over the schedules, with the clock set.
func (s *Scheduler) PassAt(ctx context.Context, now time.Time, synced bool) {
	s.SetDate(now, synced)
	s.takeTurns(ctx)
	s.storeAll()
}

func (s *Scheduler) SetDate(now time.Time, synced bool) {
	s.readDate = func() date { return date{now, synced} }
}
