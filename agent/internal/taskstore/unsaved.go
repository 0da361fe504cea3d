package taskstore

import (
	"context"
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
)

// storeOrRetry commits something that has happened to a task. Until that succeeds, the task keeps its stored
// state, says why, and does not run. So clients hear of nothing that a restart would take back.
func (h *Handle) storeOrRetry(what string, commit func() error) error {
	err := commit()
	h.Note(func(r *Record) {
		r.Unsaved = nil
		if err != nil {
			r.Unsaved = func() error { return h.storeOrRetry(what, commit) }
			r.Reason = fmt.Sprintf("%s, and the node will keep trying to store that: %v", what, err)
		}
	})
	return err
}

// awaitsRetry leaves out a task whose run is still winding up.
func awaitsRetry(r *Record) bool { return r.Unsaved != nil && !r.HasVM }

// RetryUnsaved works until ctx ends. The next start takes up what is left then, as after a crash.
func (s *Store) RetryUnsaved(ctx context.Context) {
	backoff := retry.Backoff{Least: time.Second / 2, Most: 30 * time.Second}
	for ctx.Err() == nil {
		changed := s.Changed()
		if s.Count(awaitsRetry) > 0 {
			retry.Sleep(ctx, backoff.Next())
			s.storeUnsaved()
			continue
		}
		backoff.Reset()
		_ = notify.Wait(ctx, changed)
	}
}

func (s *Store) storeUnsaved() {
	defer s.Exclusive()()
	for _, r := range s.Select(awaitsRetry) {
		_ = r.Unsaved() // the error becomes the task's reason
	}
}

// UnsavedProblem counts the tasks whose end or parking is not stored yet.
func (s *Store) UnsavedProblem() error {
	if count := s.Count(awaitsRetry); count > 0 {
		return fmt.Errorf("the node cannot yet store what became of %d tasks, and keeps trying (hutch ps says why)", count)
	}
	return nil
}
