package node

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/hutch/hutch/internal/api"
)

// hold keeps the scheduler away from a task until release is called. It returns the task's run, if it has one.
func (n *Node) hold(j *job) (_ *run, release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	j.holds++
	return j.run, func() {
		n.note(j, func(stored *record) {
			j.holds--
			if j.holds > 0 || j.unsaved != nil {
				return
			}
			j.cancelling = false
			if stored.State == api.Running && j.run == nil { // the command failed, and the VM is gone as in a crash
				stored.State, stored.Attempt = api.Queued, stored.Attempt+1
			}
		})
	}
}

// halt is hold that also ends the task's VM.
func (n *Node) halt(j *job) (release func()) {
	r, release := n.hold(j)
	if r != nil {
		r.stop(errHalted)
		<-r.done
	}
	return release
}

// windDown is halt for tasks that are about to end: it first collects their /out. That takes as long
// as their guests do, so the caller does not hold control.
func (n *Node) windDown(jobs ...*job) (release func()) {
	var releases []func()
	var all sync.WaitGroup
	for _, j := range jobs {
		r, release := n.hold(j)
		releases = append(releases, release)
		all.Go(func() {
			if r != nil {
				r.askToEnd()
				<-r.done
			}
			n.collectSaved(j)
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
func (n *Node) Cancel(by Principal, id string) (api.Task, error) {
	n.mu.Lock()
	var tree []*job
	for _, j := range n.live {
		if j.ID == id || slices.Contains(j.Ancestors, id) {
			tree, j.cancelling = append(tree, j), true
		}
	}
	n.mu.Unlock()
	defer n.windDown(tree...)()
	return n.endBy(by, id, "cancelled by "+by.Name, n.cancelTree)
}

// Dismiss is Cancel that leaves the proposals to be decided.
func (n *Node) Dismiss(by Principal, id string) (api.Task, error) {
	j, err := n.job(id)
	if err != nil {
		return api.Task{}, err
	}
	defer n.windDown(j)()
	return n.endBy(by, id, "ended by "+by.Name, n.dismiss)
}

func (n *Node) endBy(by Principal, id, reason string, end func(j *job, reason, principal string) error) (api.Task, error) {
	n.control.Lock()
	defer n.control.Unlock()
	j, err := n.job(id)
	if err != nil {
		return api.Task{}, err
	}
	err = end(j, reason, by.Name)
	return n.snapshot(j).Task, err
}

// endOrphans ends the live children of tasks that have ended. It leaves their proposals, as the end of any task does.
func (n *Node) endOrphans() {
	orphans := n.orphans()
	defer n.windDown(orphans...)()
	n.control.Lock()
	defer n.control.Unlock()
	for _, j := range n.orphans() {
		if !slices.Contains(orphans, j) { // the call that its parent's end made will see to it
			continue
		}
		if err := n.dismiss(j, "its parent has ended", ""); err != nil {
			slog.Error("end a child task", "task", j.ID, "error", err)
		}
	}
}

func (n *Node) orphans() (jobs []*job) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		if j.StartedBy != "" && !j.Outlives && !j.State.Ended() && n.live[j.StartedBy] == nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// afterEnd is called, with no lock of the node's but perhaps control, once a task has ended.
func (n *Node) afterEnd() {
	if len(n.orphans()) > 0 {
		go n.endOrphans() // whoever holds control may be waiting for the caller
	}
}

// dismiss ends a task if it is live, and leaves its proposals. The caller holds control.
func (n *Node) dismiss(j *job, reason, principal string) error {
	defer n.halt(j)()
	if n.snapshot(j).State.Ended() {
		return nil
	}
	return n.end(j, api.Cancelled, api.ExitCancelled, reason, principal)
}

// cancelTree ends a task and all below it, and withdraws what they have proposed. The caller holds control.
func (n *Node) cancelTree(j *job, reason, principal string) error {
	defer n.halt(j)() // from here on it starts no child
	below, err := n.descendants(j.ID)
	for _, r := range below {
		if r.StartedBy != j.ID {
			continue
		}
		child, childErr := n.job(r.ID)
		if childErr == nil {
			childErr = n.cancelTree(child, reason, principal)
		}
		err = errors.Join(err, childErr)
	}
	// The task ends last: a crash before that leaves one that can be cancelled again.
	if err = errors.Join(err, n.Proposals.Withdraw(j.ID, "its task was "+reason)); err == nil && !n.snapshot(j).State.Ended() {
		err = n.end(j, api.Cancelled, api.ExitCancelled, reason, principal)
	}
	return err
}
