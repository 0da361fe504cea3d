package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// where is how far the task has got.
func (r *Run) where() taskstore.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := r.position
	at.Log = r.task.Log.End()
	return at
}

func (r *Run) advance(change func(*taskstore.Position)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.position)
}

// saver is a run's place in its chain of checkpoints.
type saver struct {
	sync.Mutex
	last int           // the newest checkpoint; 0 for none
	lost bool          // the driver has given pages that are in no checkpoint
	lag  time.Duration // how far pauses have put the guest's clock back
}

// save takes a checkpoint. If that succeeds and parked is not nil, the VM stays paused and the run stops with that outcome.
func (r *Run) save(cause, name string, parked *Outcome) (err error) {
	s := &r.saver
	s.Lock()
	defer s.Unlock()
	if r.ctx.Err() != nil { // a parked VM must not be resumed
		return context.Cause(r.ctx)
	}
	w, err := r.runner.Tasks.Chain(r.task.ID).Begin(r.quota.CheckpointMeter(cause))
	if err != nil {
		return explainSave(err)
	}
	defer w.Discard()

	pausedAt := time.Now()
	resume := sync.OnceValue(func() error {
		s.lag += time.Since(pausedAt)
		return r.machine.Resume(r.ctx)
	})
	defer func() {
		if parked != nil && err == nil {
			parked.Checkpoint = s.last
			r.stop(*parked, errParked)
		} else if resumeErr := resume(); resumeErr != nil {
			r.fail(resumeErr)
		} else if s.lag > 100*time.Millisecond {
			s.lag = 0
			go r.setClock()
		}
	}()
	if err := r.machine.Pause(r.ctx); err != nil {
		return err
	}
	at := r.where()
	ledger, draft := r.gate.Snapshot()
	at.Task, at.Name, at.Cause, at.Ledger, at.Elapsed = r.task.ID, name, cause, ledger, r.runningTime()
	info := checkpoint.Info{Number: s.last + 1, Template: r.machine.Origin().Template, Complete: s.last == 0 || s.lost, Time: pausedAt.UTC()}
	s.lost = true
	if err := r.machine.Save(r.ctx, w, info.Complete); err != nil {
		return explainSave(err)
	}
	if parked == nil {
		_ = resume() // the deferred call reports its error
	}
	at.Pause = time.Since(pausedAt)
	if err := r.storeDraft(&at, draft); err != nil {
		return explainSave(err)
	}
	info.Host, _ = json.Marshal(at)
	// The log first: a checkpoint must not point past its end.
	if err = r.task.Log.Sync(); err == nil {
		_, err = w.Commit(info)
	}
	if err != nil {
		return explainSave(err)
	}
	s.last, s.lost = info.Number, false
	return nil
}

func explainSave(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return errors.New("the node's disk is full (free some space, as with hutch prune); the earlier checkpoints are kept")
	}
	if space.Refused(err) {
		return fmt.Errorf("%w; the earlier checkpoints are kept", err)
	}
	return err
}

func (r *Run) setClock() {
	ctx, cancel := context.WithTimeout(r.ctx, guestTimeout)
	defer cancel()
	_ = r.session.Call(ctx, channel.KindWake, channel.NewWake()) // a guest that refuses has only its own clock wrong
}

// runningTime leaves out what the governor has withheld, or a timeout would depend on the power budget.
func (r *Run) runningTime() time.Duration {
	return r.elapsed + max(time.Since(r.started)-r.account.Withheld(), 0)
}

// saveOptional takes a checkpoint that the task can do without.
func (r *Run) saveOptional(cause, name string) {
	if r.spec.Checkpoints != nil && !*r.spec.Checkpoints {
		return
	}
	if err := r.save(cause, name, nil); err != nil && r.ctx.Err() == nil {
		r.task.Say("no checkpoint after %s: %v", name, err)
	}
}

var checkpointName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)

// Checkpoint implements gate.Host.
func (r *Run) Checkpoint(_ context.Context, name string) error {
	const maxCheckpoints = 10_000
	if !checkpointName.MatchString(name) {
		return errors.New("a name is a letter, then up to 63 letters, digits, dots, dashes or underscores")
	}
	r.saver.Lock()
	full := r.saver.last >= maxCheckpoints
	r.saver.Unlock()
	if full {
		return fmt.Errorf("the task has %d checkpoints", maxCheckpoints)
	}
	return r.save(taskstore.CauseRequest, name, nil)
}
