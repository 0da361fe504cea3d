package server

import (
	"github.com/hutch/hutch/agent/internal/schedule"
)

// scheduleHandlers list, run and remove repeating tasks.
type scheduleHandlers struct{ schedules *schedule.Scheduler }

func (h scheduleHandlers) routes() []route {
	return []route{
		{"GET /v1/schedules", anyRole, h.list},
		{"DELETE /v1/schedules/{name}", anyRole, h.remove},
		{"POST /v1/schedules/{name}/run", roleRun, h.run},
	}
}

func (h scheduleHandlers) list(c *call) (any, error) { return h.schedules.List(c.sees) }

func (h scheduleHandlers) run(c *call) (any, error) {
	return h.schedules.RunNow(c.Context(), c.Principal, c.Path("name"), nil)
}

// remove is for the schedule's owner and for admins, as cancel is.
func (h scheduleHandlers) remove(c *call) (any, error) {
	return nil, h.schedules.Remove(c.Principal, c.Path("name"), nil)
}
