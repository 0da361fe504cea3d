package taskstore

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// Position is how far a task has got: the host's side of a checkpoint. It is in the same file as the VM's side.
type Position struct {
	Task  string        `json:"task"` // a fork starts with its parent's
	Name  string        `json:"name"`
	Cause string        `json:"cause"`
	Pause time.Duration `json:"pause"`

	InputsCopied bool          `json:"furnished"`
	Announced    int           `json:"announced"` // how many steps the log has named
	Step         int           `json:"step"`      // the one that is running, or is next, from 0
	Offset       int64         `json:"offset"`    // how much of its output is in the log
	Exit         channel.Exit  `json:"exit"`      // of the step before
	Log          int64         `json:"log"`
	Elapsed      time.Duration `json:"elapsed"`
	Ledger       gate.Ledger   `json:"ledger"`
	Rehearsal    *Rehearsal    `json:"rehearsal,omitempty"`
	// Children are those that the VM has been told of, by its request's id. The map is replaced, never changed.
	Children map[uint64]string `json:"children,omitempty"`
}

// What a checkpoint is taken for.
const (
	CauseStep    = "step"
	CauseRequest = "request"
	CausePlan    = "plan"
	CausePark    = "park"
	CauseTimeout = "timeout"
	CauseEnergy  = "energy"
	CauseLimit   = "limit"
	CauseCancel  = "cancel"
)

func decodePosition(info checkpoint.Info) (at Position, err error) {
	if info.Damage != nil {
		return at, info.Damage
	}
	if err := json.Unmarshal(info.Host, &at); err != nil {
		return at, fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
	}
	return at, nil
}

// AfterFailure reports whether the checkpoint was taken after a step that failed.
func (at Position) AfterFailure() bool { return at.Cause == CauseStep && at.Exit.Code != 0 }

// Knows reports whether the VM has been told of a child.
func (at *Position) Knows(child string) bool {
	return slices.Contains(slices.Collect(maps.Values(at.Children)), child)
}

// PositionAt is where the task stands at a checkpoint. From a parent's checkpoint it takes neither log nor proposals.
func (h *Handle) PositionAt(info checkpoint.Info) (Position, error) {
	at, err := decodePosition(info)
	if stored := h.Snapshot(); at.Task != stored.ID {
		at.Log, at.Announced, at.Ledger = 0, 0, at.Ledger.Forked()
		if stored.InspectOnly {
			at = Position{InputsCopied: true}
		}
	}
	return at, err
}

// Checkpoints lists a task's checkpoints, oldest first.
func (s *Store) Checkpoints(id string) ([]api.Checkpoint, error) {
	h, err := s.Get(id)
	if err != nil {
		return nil, err
	}
	stored := h.Snapshot()
	infos, err := s.Chain(id).List()
	listed := []api.Checkpoint{}
	for i, info := range infos {
		at, damage := decodePosition(info)
		c := api.Checkpoint{
			Number: info.Number, Name: at.Name, Cause: at.Cause, Step: at.Step, Time: info.Time, Size: info.Size,
			PauseMS: float64(at.Pause.Microseconds()) / 1000, Failed: at.AfterFailure(),
			Final: damage == nil && i == len(infos)-1 && stored.stoppedAt(info.Number, at),
		}
		if damage != nil {
			c.Damage = damage.Error()
		} else if at.Cause != CauseStep {
			c.Step++
		}
		listed = append(listed, c)
	}
	return listed, err
}

// stoppedAt reports whether a task has not run since its last checkpoint.
func (r *Record) stoppedAt(number int, at Position) bool {
	switch {
	case r.ResumeAt != nil:
		return *r.ResumeAt == number
	case !r.State.Ended():
		return false
	case at.Cause == CauseStep && at.Step == len(r.Steps) && !r.Sandbox:
		return true
	case r.Chosen == number:
		return false
	}
	return at.AfterFailure() || slices.Contains([]string{CauseTimeout, CauseEnergy, CauseLimit, CauseCancel}, at.Cause)
}

// FindCheckpoint resolves the name that a person gives a checkpoint. The task's start has Number 0.
func (s *Store) FindCheckpoint(id, name string) (checkpoint.Info, Position, error) {
	infos, err := s.Chain(id).List()
	if err != nil {
		return checkpoint.Info{}, Position{}, err
	}
	step, notNumber := strconv.Atoi(name)
	for _, info := range slices.Backward(infos) {
		at, err := decodePosition(info)
		if err == nil && (name == "" || at.Name == name || notNumber == nil && at.Cause == CauseStep && at.Step == step) {
			return info, at, nil
		}
	}
	switch {
	case name == "0":
		return checkpoint.Info{}, Position{}, nil
	case len(infos) == 0:
		err = errkind.Conflict("task %s has no checkpoints: it took none, or they were pruned (0 is its start)", id)
	default:
		err = errkind.Invalid(fmt.Errorf("task %s has no usable checkpoint %q (see hutch checkpoints %[1]s)", id, name))
	}
	return checkpoint.Info{}, Position{}, err
}

// Sent splits the writes of a task and of those below it into those that its VM knows of at a position, and those that came since.
func (s *Store) Sent(id string, at Position) (before, since []api.EarlierWrite, err error) {
	entries, err := s.Proposals.OfTask(id)
	if err != nil {
		return nil, nil, err
	}
	if at.Task != id {
		at.Ledger.Answered = nil
	}
	since = []api.EarlierWrite{}
	for i, e := range entries {
		if forgotten := at.Ledger.Since(entries[i : i+1]); len(forgotten) > 0 {
			since = append(since, forgotten...)
		} else if e.WentOut() {
			before = append(before, e.EarlierWrite())
		}
	}
	below, err := s.Below(id)
	for _, r := range below {
		list := &since
		if at.Knows(r.ID) || slices.ContainsFunc(r.Ancestors, at.Knows) {
			list = &before
		}
		entries, listErr := s.Proposals.OfTask(r.ID)
		*list, err = append(*list, gate.Ledger{}.Since(entries)...), errors.Join(err, listErr)
	}
	return before, since, err
}

// Chains returns the folders that may hold checkpoints. One transaction sees a task that ends meanwhile in one index or the other.
func (s *Store) Chains() (dirs []string, err error) {
	err = s.DB.View(func(tx *bolt.Tx) error {
		add := func(_, id []byte) error {
			dirs = append(dirs, string(s.Chain(string(id))))
			return nil
		}
		return errors.Join(store.LiveTasks.In(tx).ForEach(add), Checkpointed.In(tx).ForEach(add))
	})
	slices.Sort(dirs)
	return slices.Compact(dirs), err
}
