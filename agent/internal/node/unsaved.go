package node

import (
	"context"
	"fmt"
	"time"
)

// storeOrRetry commits something that has happened to a task. Until the disk takes that, the task stays as it was
// stored, says why, and does not run: clients hear of nothing that a restart would take back.
func (n *Node) storeOrRetry(j *job, what string, commit func() error) error {
	err := commit()
	n.note(j, func(r *record) {
		j.unsaved = nil
		if err != nil {
			j.unsaved = func() error { return n.storeOrRetry(j, what, commit) }
			r.Reason = fmt.Sprintf("%s, and the node will keep trying to store that: %v", what, err)
		}
	})
	return err
}

// unsavedJobs leaves out those whose run is still winding up.
func (n *Node) unsavedJobs() (jobs []*job) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, j := range n.live {
		if j.unsaved != nil && j.run == nil {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// retryUnsaved works until ctx ends. What is left then, the next start takes up as after a crash.
func (n *Node) retryUnsaved(ctx context.Context) {
	const firstPause, lastPause = 500 * time.Millisecond, 30 * time.Second
	for pause := firstPause; ctx.Err() == nil; {
		changed := n.changed.Next()
		if len(n.unsavedJobs()) == 0 {
			pause = firstPause
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		pause = min(2*pause, lastPause)
		n.storeUnsaved()
	}
}

func (n *Node) storeUnsaved() {
	n.control.Lock()
	defer n.control.Unlock()
	for _, j := range n.unsavedJobs() {
		_ = j.unsaved() // the task's reason has the error
	}
}

func (n *Node) unsavedProblem() error {
	if count := len(n.unsavedJobs()); count > 0 {
		return fmt.Errorf("the node cannot yet store what became of %d tasks, and keeps trying (hutch ps says why)", count)
	}
	return nil
}
