package queue

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
)

// hold keeps a task from starting until release is called. It returns the task's run, if it has one.
func (q *Queue) hold(h *taskstore.Handle) (_ *running, release func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	h.Adjust(func(r *taskstore.Record) { r.Holds++ })
	return q.runs[h], func() {
		h.Note(func(r *taskstore.Record) {
			r.Holds--
			if r.Holds > 0 || r.Unsaved != nil {
				return
			}
			r.Cancelling = false
			if r.State == api.Running && !r.HasVM { // the command failed, and the VM is gone as in a crash
				r.State, r.Attempt = api.Queued, r.Attempt+1
			}
		})
	}
}

// halt is hold that also ends the task's VM.
func (q *Queue) halt(h *taskstore.Handle) (release func()) {
	r, release := q.hold(h)
	if r != nil {
		r.Halt()
		<-r.done
	}
	return release
}

// windDown is halt for tasks that are about to end: it first collects their /out. That takes as long
// as their guests do, so it is called outside the store's Exclusive.
func (q *Queue) windDown(tasks ...*taskstore.Handle) (release func()) {
	var releases []func()
	var all sync.WaitGroup
	for _, h := range tasks {
		r, release := q.hold(h)
		releases = append(releases, release)
		all.Go(func() {
			if r != nil {
				r.WindDown()
				<-r.done
			}
			q.Runner.CollectSaved(h)
		})
	}
	all.Wait()
	return func() {
		for _, release := range releases {
			release()
		}
	}
}

// Cancel ends a task and those below it, if they are live, and withdraws what they have proposed.
func (q *Queue) Cancel(by taskstore.Principal, id string) (api.Task, error) {
	tree := q.Tasks.Handles(func(r *taskstore.Record) bool {
		inTree := r.ID == id || slices.Contains(r.Ancestors, id)
		r.Cancelling = r.Cancelling || inTree
		return inTree
	})
	defer q.windDown(tree...)()
	return q.endBy(by, id, "cancelled by "+by.Name, q.cancelTree)
}

// Dismiss is Cancel that leaves the proposals to be decided.
func (q *Queue) Dismiss(by taskstore.Principal, id string) (api.Task, error) {
	return q.DismissFor(by, id, "ended by "+by.Name)
}

// DismissFor is Dismiss with a reason of the caller's.
func (q *Queue) DismissFor(by taskstore.Principal, id, reason string) (api.Task, error) {
	h, err := q.Tasks.Get(id)
	if err != nil {
		return api.Task{}, err
	}
	defer q.windDown(h)()
	return q.endBy(by, id, reason, q.dismiss)
}

func (q *Queue) endBy(by taskstore.Principal, id, reason string, end func(h *taskstore.Handle, reason, principal string) error) (api.Task, error) {
	defer q.Tasks.Exclusive()()
	h, err := q.Tasks.Get(id)
	if err != nil {
		return api.Task{}, err
	}
	err = end(h, reason, by.Name)
	return h.Snapshot().Task, err
}

// EndOrphans ends the live children of tasks that have ended. It leaves their proposals, as the end of any task does.
func (q *Queue) EndOrphans() {
	orphans := q.orphans()
	defer q.windDown(orphans...)()
	defer q.Tasks.Exclusive()()
	for _, h := range q.orphans() {
		if !slices.Contains(orphans, h) { // the call that its parent's end made will see to it
			continue
		}
		if err := q.dismiss(h, "its parent has ended", ""); err != nil {
			slog.Error("end a child task", "task", h.ID, "error", err)
		}
	}
}

func (q *Queue) orphans() []*taskstore.Handle {
	children := q.Tasks.Handles(func(r *taskstore.Record) bool { return r.StartedBy != "" && !r.Outlives && !r.State.Ended() })
	return slices.DeleteFunc(children, func(h *taskstore.Handle) bool { return q.Tasks.Live(h.Snapshot().StartedBy) != nil })
}

// AfterEnd is for the store's hook of that name.
func (q *Queue) AfterEnd() {
	if len(q.orphans()) > 0 {
		go q.EndOrphans() // a command within Exclusive may be waiting for the caller
	}
}

// dismiss ends a task if it is live, and leaves its proposals. The caller is within Exclusive.
func (q *Queue) dismiss(h *taskstore.Handle, reason, principal string) error {
	defer q.halt(h)()
	if h.Snapshot().State.Ended() {
		return nil
	}
	return h.End(api.Cancelled, api.ExitCancelled, reason, principal)
}

// cancelTree ends a task and all below it, and withdraws what they have proposed. The caller is within Exclusive.
func (q *Queue) cancelTree(h *taskstore.Handle, reason, principal string) error {
	defer q.halt(h)() // from here on it starts no child
	below, err := q.Tasks.Below(h.ID)
	for _, r := range below {
		if r.StartedBy != h.ID {
			continue
		}
		child, childErr := q.Tasks.Get(r.ID)
		if childErr == nil {
			childErr = q.cancelTree(child, reason, principal)
		}
		err = errors.Join(err, childErr)
	}
	// The task ends last: a crash before that leaves one that can be cancelled again.
	if err = errors.Join(err, q.Proposals.Withdraw(h.ID, "its task was "+reason)); err == nil && !h.Snapshot().State.Ended() {
		err = h.End(api.Cancelled, api.ExitCancelled, reason, principal)
	}
	return err
}
