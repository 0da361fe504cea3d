package runner

import (
	"context"

	"github.com/hutch/hutch/agent/internal/taskstore"
)

// awaitEnd keeps a sandbox that is set up ready for commands. Nothing in the guest waits with it, so nothing there can end it by mistake.
func (r *Run) awaitEnd() error {
	r.task.Note(func(stored *taskstore.Record) { stored.Ready = true })
	defer r.task.Note(func(stored *taskstore.Record) { stored.Ready = false })
	<-r.session.Context().Done() // the end of the run closes it too
	return context.Cause(r.session.Context())
}
