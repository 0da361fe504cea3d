package server

import (
	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/internal/api"
)

// powerHandlers show what the board draws, and set its budget.
type powerHandlers struct{ governor *energy.Governor }

func (h powerHandlers) routes() []route {
	return []route{
		{"GET /v1/power", anyRole, h.show},
		{"POST /v1/power", roleAdmin, withJSON(h.set)},
	}
}

func (h powerHandlers) show(c *call) (any, error) {
	power := h.governor.Report()
	power.Tasks = h.governor.ReportTasks(c.sees)
	return power, nil
}

func (h powerHandlers) set(c *call, change api.PowerChange) (any, error) {
	if err := h.governor.SetLimits(c.Name, change, nil); err != nil {
		return nil, err
	}
	return h.show(c)
}
