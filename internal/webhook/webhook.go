// Package webhook tells people that a proposal waits. The open proposals are
// its queue: it stores only which of them each hook has heard of.
package webhook

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
)

const (
	firstPause = time.Second
	maxPause   = time.Minute
)

// Teller delivers each notice at least once, and twice only after a crash or a lost answer.
// One goroutine uses it.
type Teller struct {
	path  string
	told  map[string]bool // by hook and notice; nil until it is read
	hooks map[string]failure
}

type failure struct {
	err   error
	pause time.Duration
	retry time.Time
}

// NewTeller keeps its memory in the file at path.
func NewTeller(path string) *Teller { return &Teller{path: path} }

// Outcome is what a Tell left undone.
type Outcome struct {
	Waiting int
	Retry   time.Time // when to call again; zero if nothing waits
	Err     error
}

// Tell posts those of the open notices that a hook has not had, in order. A hook
// that fails is left alone for a growing while, and holds up no other.
func (t *Teller) Tell(ctx context.Context, hooks []config.Webhook, open []Notice, now time.Time) (outcome Outcome) {
	if t.told == nil {
		t.told = map[string]bool{}
		stored, _ := os.ReadFile(t.path)
		_ = json.Unmarshal(stored, &t.told) // at worst, people are told again
	}
	told, failures := map[string]bool{}, map[string]failure{}
	var mu sync.Mutex
	var posting sync.WaitGroup
	for i, hook := range hooks {
		posting.Go(func() {
			name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(hook.URL)))
			had, waiting, failed := t.tell(ctx, name, hook, open, now)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(told, had)
			if waiting == 0 {
				return
			}
			failures[name] = failed
			outcome.Waiting += waiting
			outcome.Err = errors.Join(outcome.Err, fmt.Errorf("webhook %d: %w", i+1, failed.err))
			if outcome.Retry.IsZero() || failed.retry.Before(outcome.Retry) {
				outcome.Retry = failed.retry
			}
		})
	}
	posting.Wait()
	if !maps.Equal(told, t.told) {
		encoded, _ := json.Marshal(told)
		outcome.Err = errors.Join(outcome.Err, durable.WriteFile(t.path, encoded))
	}
	t.told, t.hooks = told, failures
	return outcome
}

func (t *Teller) tell(ctx context.Context, name string, hook config.Webhook, open []Notice, now time.Time) (told map[string]bool, waiting int, failed failure) {
	told, failed = map[string]bool{}, t.hooks[name]
	for _, notice := range open {
		key := name + "/" + notice.key()
		if !t.told[key] {
			if !now.Before(failed.retry) {
				failed = failed.after(post(ctx, hook, notice), now)
			}
			if failed.err != nil {
				waiting++
				continue
			}
		}
		told[key] = true
	}
	return told, waiting, failed
}

func (f failure) after(err error, now time.Time) failure {
	if err == nil {
		return failure{}
	}
	pause := min(max(2*f.pause, firstPause), maxPause)
	return failure{err, pause, now.Add(pause)}
}
