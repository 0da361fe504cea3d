// Package webhook tells people that a proposal waits, and passes on the events of a log. For the first,
// the open proposals are the queue: it stores only which of them each hook has heard of.
package webhook

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/retry"
)

const (
	firstPause = time.Second
	maxPause   = time.Minute
)

// Notifier delivers each notice at least once, and twice only after a crash or a lost answer.
// One goroutine uses it.
type Notifier struct {
	file      durable.JSONFile
	delivered map[string]bool // by hook and notice; nil until it is read
	newer     error           // the file is a later release's, and is left as it is
	failures  map[string]failure
}

type failure struct {
	err     error
	backoff retry.Backoff
	due     time.Time
}

// NewNotifier keeps its memory in the file at path.
func NewNotifier(path string) *Notifier {
	return &Notifier{file: durable.JSONFile{Path: path, Format: 1}}
}

// load reads the file, which has a key for each delivered notice beside "format". The first release wrote no "format".
func (n *Notifier) load() {
	var stored map[string]any
	if err := n.file.Load(&stored); errors.Is(err, durable.ErrNewerFormat) { // after any error, people hear again
		n.newer = err
	}
	n.delivered = map[string]bool{}
	for key, value := range stored {
		if value == true {
			n.delivered[key] = true
		}
	}
}

// Outcome is what a Notify or a Forward left undone.
type Outcome struct {
	Waiting int
	Retry   time.Time // when to call again; zero if nothing waits
	Err     error
	Unsaved bool // the database has refused a Forward's cursors
}

func (o *Outcome) retryBy(due time.Time) {
	if o.Retry.IsZero() || due.Before(o.Retry) {
		o.Retry = due
	}
}

// Notify posts those of the open notices that a hook has not had, in order. A hook
// that fails is left alone for a growing while, and holds up no other.
func (n *Notifier) Notify(ctx context.Context, hooks []config.Webhook, open []Notice, now time.Time) (outcome Outcome) {
	if n.delivered == nil {
		n.load()
	}
	delivered, failures := map[string]bool{}, map[string]failure{}
	var mu sync.Mutex
	var posting sync.WaitGroup
	for i, hook := range hooks {
		if !hook.TakesApprovals() {
			continue
		}
		posting.Go(func() {
			name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(hook.URL)))
			had, waiting, failed := n.notifyOne(ctx, name, hook, open, now)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(delivered, had)
			if waiting == 0 {
				return
			}
			failures[name] = failed
			outcome.Waiting += waiting
			outcome.Err = errors.Join(outcome.Err, fmt.Errorf("webhook %d: %w", i+1, failed.err))
			outcome.retryBy(failed.due)
		})
	}
	posting.Wait()
	if n.newer != nil {
		outcome.Err = errors.Join(outcome.Err, n.newer)
	} else if !maps.Equal(delivered, n.delivered) {
		outcome.Err = errors.Join(outcome.Err, n.file.Save(delivered))
	}
	n.delivered, n.failures = delivered, failures
	return outcome
}

// notifyOne returns the keys of the open notices that a hook has had, how many it still lacks, and why.
func (n *Notifier) notifyOne(ctx context.Context, name string, hook config.Webhook, open []Notice, now time.Time) (map[string]bool, int, failure) {
	delivered, waiting, failed := map[string]bool{}, 0, n.failures[name]
	for _, notice := range open {
		key := name + "/" + notice.key()
		if !n.delivered[key] {
			if !now.Before(failed.due) {
				failed = failed.after(post(ctx, hook, notice), now)
			}
			if failed.err != nil {
				waiting++
				continue
			}
		}
		delivered[key] = true
	}
	return delivered, waiting, failed
}

func (f failure) after(err error, now time.Time) failure {
	if err == nil {
		return failure{}
	}
	f.backoff.Least, f.backoff.Most = firstPause, maxPause
	f.err, f.due = err, now.Add(f.backoff.NextExact())
	return f
}
