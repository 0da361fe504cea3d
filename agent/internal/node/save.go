package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// position is the host's side of a checkpoint. It is in the same file as the VM's.
type position struct {
	Task  string        `json:"task"` // a fork starts with its parent's
	Name  string        `json:"name"`
	Cause string        `json:"cause"`
	Pause time.Duration `json:"pause"`

	Furnished bool          `json:"furnished"`
	Announced int           `json:"announced"` // how many steps the log has named
	Step      int           `json:"step"`      // the one that is running, or is next, from 0
	Offset    int64         `json:"offset"`    // how much of its output is in the log
	Exit      channel.Exit  `json:"exit"`      // of the step before
	Log       int64         `json:"log"`
	Elapsed   time.Duration `json:"elapsed"`
	Ledger    gate.Ledger   `json:"ledger"`
	// Children are those that the VM has been told of, by its request's id. The map is replaced, never changed.
	Children map[uint64]string `json:"children,omitempty"`
}

// What a checkpoint is taken for.
const (
	causeStep    = "step"
	causeRequest = "request"
	causePark    = "park"
	causeTimeout = "timeout"
	causeLimit   = "limit"
	causeCancel  = "cancel"
)

func decodePosition(info checkpoint.Info) (at position, err error) {
	if info.Damage != nil {
		return at, info.Damage
	}
	if err := json.Unmarshal(info.Host, &at); err != nil {
		return at, fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
	}
	return at, nil
}

// positionOf is where a task stands at a checkpoint. Of a parent's, it takes neither log nor proposals.
func (n *Node) positionOf(j *job, info checkpoint.Info) (position, error) {
	at, err := decodePosition(info)
	if stored := n.snapshot(j); at.Task != stored.ID {
		at.Log, at.Announced, at.Ledger = 0, 0, at.Ledger.Forked()
		if stored.InspectOnly {
			at = position{Furnished: true}
		}
	}
	return at, err
}

func (r *run) where() position {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := r.position
	at.Log = r.job.log.End()
	return at
}

func (r *run) advance(change func(*position)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.position)
}

// announce names the step in the log, unless the VM was restored in the middle of it.
func (r *run) announce(name string) {
	r.advance(func(at *position) {
		if len(r.spec.Steps) > 1 && at.Announced <= at.Step {
			at.Announced = at.Step + 1
			r.say("step %d of %d: %s", at.Announced, len(r.spec.Steps), name)
		}
	})
}

// saver is a run's place in its chain of checkpoints.
type saver struct {
	sync.Mutex
	last int           // the newest checkpoint; 0 for none
	lost bool          // the driver has given pages that are in no checkpoint
	lag  time.Duration // how far pauses have put the guest's clock back
}

// save takes a checkpoint. With then, the VM stays paused and the run is stopped with that cause.
func (r *run) save(cause, name string, then error) (err error) {
	s := &r.saver
	s.Lock()
	defer s.Unlock()
	if r.ctx.Err() != nil { // a parked VM must not be resumed
		return context.Cause(r.ctx)
	}
	w, err := r.node.chain(r.id).Begin(r.checkpointMeter(cause))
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
		if then != nil && err == nil {
			r.stop(then)
		} else if failed := resume(); failed != nil {
			r.stop(failed)
		} else if s.lag > 100*time.Millisecond {
			s.lag = 0
			go r.setClock()
		}
	}()
	if err := r.machine.Pause(r.ctx); err != nil {
		return err
	}
	at := r.where()
	at.Task, at.Name, at.Cause, at.Ledger, at.Elapsed = r.id, name, cause, r.gate.Ledger(), r.runningTime()
	info := checkpoint.Info{Number: s.last + 1, Template: r.machine.Origin().Template, Complete: s.last == 0 || s.lost, Time: pausedAt.UTC()}
	s.lost = true
	if err := r.machine.Save(r.ctx, w, info.Complete); err != nil {
		return explainSave(err)
	}
	if then == nil {
		_ = resume() // reported above
	}
	at.Pause = time.Since(pausedAt)
	info.Host, _ = json.Marshal(at)
	// The log first: a checkpoint must not point past its end.
	if err = r.job.log.Sync(); err == nil {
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

func (r *run) setClock() {
	ctx, cancel := context.WithTimeout(r.ctx, guestPatience)
	defer cancel()
	_ = r.session.Call(ctx, channel.KindWake, channel.NewWake()) // a guest that refuses has only its own clock wrong
}

// runningTime leaves out what the governor has held back, or a timeout would depend on the power budget.
func (r *run) runningTime() time.Duration {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	return r.elapsed + max(time.Since(r.started)-r.account.withheld, 0)
}

// keep takes a checkpoint that the task can do without.
func (r *run) keep(cause, name string) {
	if r.spec.Checkpoints != nil && !*r.spec.Checkpoints {
		return
	}
	if err := r.save(cause, name, nil); err != nil && r.ctx.Err() == nil {
		r.say("no checkpoint after %s: %v", name, err)
	}
}

var checkpointName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)

// Checkpoint implements gate.Host.
func (r *run) Checkpoint(_ context.Context, name string) error {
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
	return r.save(causeRequest, name, nil)
}
