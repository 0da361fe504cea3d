package queue

import (
	"os"
	"slices"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
)

// Close ends a sandbox whose work is done, and leaves its proposals. It has succeeded if it was set up, and its /out is kept.
// A sandbox that has ended already stays as it is.
func (q *Queue) Close(by taskstore.Principal, id string) (api.Task, error) {
	h, err := q.Tasks.Get(id)
	if err != nil {
		return api.Task{}, err
	}
	before := h.Snapshot()
	if !before.Sandbox {
		return api.Task{}, errkind.Conflict("task %s is no sandbox, so its steps decide how it ends (end or cancel it)", id)
	}
	defer q.windDown(h)()
	if !isSetUp(before) {
		return q.endBy(by, id, "closed by "+by.Name+" before it was ready", q.dismiss)
	}
	return q.endBy(by, id, "", q.succeed)
}

// isSetUp reports whether a sandbox is ready, or is saved at a point where it was.
func isSetUp(r taskstore.Record) bool {
	saved := r.ResumeAt != nil && *r.ResumeAt > 0
	return r.Ready || saved && !slices.ContainsFunc(r.Steps, func(step api.Step) bool { return step.State != api.Succeeded })
}

// succeed ends a task that has been wound down. The caller is within Exclusive.
func (q *Queue) succeed(h *taskstore.Handle, reason, principal string) error {
	if h.Snapshot().State.Ended() {
		return nil
	}
	if _, err := os.Stat(q.Tasks.Dir(h.ID, taskstore.OutputsFile)); err != nil || h.Snapshot().OldOutputs {
		return h.End(api.Failed, api.ExitHutch, "its /out could not be collected (hutch logs "+h.ID+" says why)", principal)
	}
	return h.End(api.Succeeded, 0, reason, principal)
}
