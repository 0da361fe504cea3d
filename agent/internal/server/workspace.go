package server

import (
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/visit"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/transfer"
)

// workspaceHandlers tell what a task has changed in its workspace.
type workspaceHandlers struct{ taskHandlers }

func (h workspaceHandlers) routes() []route {
	return []route{
		{"GET /v1/tasks/{task}/diff", roleRun, h.owned(h.diff)},
		{"GET /v1/tasks/{task}/changes", roleRun, h.owned(h.changes)},
		{"POST /v1/tasks/{task}/applied", roleRun, h.owned(h.applied)},
	}
}

func spanOf(c *call) visit.Span { return visit.Span{From: c.Query("from"), To: c.Query("to")} }

func (h workspaceHandlers) diff(c *call, task api.Task) (any, error) {
	c.SetType("text/x-diff")
	return nil, transfer.Noting(func(dropped transfer.Dropped) error {
		err := h.Visits.Diff(c.Context(), c.Name, task.ID, spanOf(c), c, dropped)
		if err == nil {
			_, err = c.Write(nil) // an empty patch is an answer too
		}
		return err
	})
}

func (h workspaceHandlers) changes(c *call, task api.Task) (any, error) {
	c.SetType("application/x-tar")
	return nil, transfer.Noting(func(dropped transfer.Dropped) error {
		return h.Visits.Changes(c.Context(), c.Name, task.ID, spanOf(c), c.Query("dir"), c, dropped)
	})
}

func (h workspaceHandlers) applied(c *call, task api.Task) (any, error) {
	if task.Workspace == "" {
		return nil, errkind.Conflict("task %s has no workspace", task.ID)
	}
	var applied api.Applied
	if err := c.decode(&applied, 32*maxMessage); err != nil {
		return nil, err
	}
	if err := h.Budget.Check(max(c.Request.ContentLength, maxMessage)); err != nil {
		return nil, err
	}
	return nil, h.Tasks.NoteApplied(task.ID, applied)
}
