package server

import "github.com/hutch/hutch/internal/api"

// sandboxRoutes are for programs that drive a task from outside.
func sandboxRoutes() []route {
	return []route{
		{"GET /v1/tasks/{task}/children", anyRole, seen((*call).children)},
		{"GET /v1/tasks/{task}/proposals", anyRole, seen((*call).proposalsUnder)},
		{"POST /v1/tasks/{task}/checkpoints", roleRun, owned((*call).takeCheckpoint)},
		{"POST /v1/tasks/{task}/end", roleRun, owned((*call).dismiss)},
		{"POST /v1/tasks/{task}/tether", roleRun, owned((*call).tether)},
	}
}

func (c *call) children(task api.Task) (any, error)       { return c.Node.Descendants(task.ID) }
func (c *call) proposalsUnder(task api.Task) (any, error) { return c.Node.ProposalsUnder(task.ID) }
func (c *call) dismiss(task api.Task) (any, error)        { return c.Node.Dismiss(c.Principal, task.ID) }

func (c *call) takeCheckpoint(task api.Task) (any, error) {
	return nil, c.Node.Checkpoint(c.ctx(), c.Principal, task.ID, c.r.URL.Query().Get("name"))
}

// tether keeps a task ready for commands, and ends it when the caller goes, however that happens.
func (c *call) tether(task api.Task) (any, error) {
	if _, err := c.Write([]byte("{}\n")); err == nil {
		c.Node.Attend(c.ctx(), task.ID)
	}
	return c.dismiss(task)
}
