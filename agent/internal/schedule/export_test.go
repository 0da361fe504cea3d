package schedule

import (
	"context"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/task"
)

const StoreDelay = storeDelay

func (s *Scheduler) TakeTurn(ctx context.Context, name string) { s.takeTurn(ctx, name) }

func (s *Scheduler) StoreWaiting() bool { return s.storeWaiting() }

func (s *Scheduler) NextRun(ctx context.Context, name string) (*taskstore.Record, *task.Spec, string, error) {
	return s.nextRun(ctx, name)
}
