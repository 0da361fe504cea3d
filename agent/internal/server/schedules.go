package server

import (
	"github.com/hutch/hutch/agent/internal/schedule"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
)

// scheduleHandlers list, run and remove repeating tasks.
type scheduleHandlers struct {
	schedules *schedule.Scheduler
	tasks     *taskstore.Store
}

func (h scheduleHandlers) routes() []route {
	return []route{
		{"GET /v1/schedules", anyRole, h.list},
		{"DELETE /v1/schedules/{name}", anyRole, h.remove},
		{"POST /v1/schedules/{name}/run", roleRun, h.run},
	}
}

func (h scheduleHandlers) list(c *call) (any, error) {
	all, err := h.schedules.List(c.sees)
	if err != nil {
		return nil, err
	}
	return nil, sendEach(c, all, func(s api.Schedule) api.Schedule {
		if run, err := h.tasks.Get(s.LastRun); err == nil && c.sees(run.Snapshot().OwnerUID) {
			s.LastResult = h.tasks.Shown(new(run.Snapshot())).Result
		}
		return s
	})
}

func (h scheduleHandlers) run(c *call) (any, error) {
	return h.schedules.RunNow(c.Context(), c.Principal, c.Path("name"), nil)
}

// remove is for the schedule's owner and for admins, as cancel is.
func (h scheduleHandlers) remove(c *call) (any, error) {
	return nil, h.schedules.Remove(c.Principal, c.Path("name"), nil)
}
