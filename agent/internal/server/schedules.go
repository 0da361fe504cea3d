package server

func scheduleRoutes() []route {
	return []route{
		{"GET /v1/schedules", anyRole, (*call).listSchedules},
		{"DELETE /v1/schedules/{name}", anyRole, (*call).removeSchedule},
	}
}

func (c *call) listSchedules() (any, error) { return c.Node.Schedules(c.sees) }

// removeSchedule is for the schedule's owner and for admins, as cancel is.
func (c *call) removeSchedule() (any, error) {
	return nil, c.Node.RemoveSchedule(c.Principal, c.r.PathValue("name"), nil)
}
