package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/checkpoint"
)

// Checkpoints lists a task's checkpoints, oldest first.
func (n *Node) Checkpoints(id string) ([]api.Checkpoint, error) {
	j, err := n.job(id)
	if err != nil {
		return nil, err
	}
	stored := n.snapshot(j)
	infos, err := n.chain(id).List()
	listed := []api.Checkpoint{}
	for i, info := range infos {
		at, damage := decodePosition(info)
		c := api.Checkpoint{
			Number: info.Number, Name: at.Name, Cause: at.Cause, Step: at.Step, Time: info.Time, Size: info.Size,
			PauseMS: float64(at.Pause.Microseconds()) / 1000, Failed: at.afterFailure(),
			Final: damage == nil && i == len(infos)-1 && stored.stoppedAt(info.Number, at),
		}
		if damage != nil {
			c.Damage = damage.Error()
		} else if at.Cause != causeStep {
			c.Step++
		}
		listed = append(listed, c)
	}
	return listed, err
}

// stoppedAt reports whether a task has not run since its last checkpoint.
func (r *record) stoppedAt(number int, at position) bool {
	switch {
	case r.ResumeAt != nil:
		return *r.ResumeAt == number
	case !r.State.Ended():
		return false
	case at.Cause == causeStep && at.Step == len(r.Steps):
		return true
	case r.Chosen == number:
		return false
	}
	return at.afterFailure() || slices.Contains([]string{causeTimeout, causeEnergy, causeLimit, causeCancel}, at.Cause)
}

func (at position) afterFailure() bool { return at.Cause == causeStep && at.Exit.Code != 0 }

// target is where a rewind or a fork goes.
type target struct {
	checkpoint.Info
	at      position
	retries string // the failed step that it comes before
}

// findTarget is findCheckpoint, but for a step that failed it finds the point before that step, unless it is to be skipped.
func (n *Node) findTarget(r record, request api.Restore) (t target, err error) {
	if r.Dropped {
		return t, conflict("task %s cannot run again: its files were dropped for want of space", r.ID)
	}
	t.Info, t.at, err = n.findCheckpoint(r.ID, request.Checkpoint)
	failed := -1
	switch {
	case request.Skip || request.Exec != nil:
	case err == nil && t.at.afterFailure():
		failed = t.at.Step - 1
	case err != nil: // a step that was cut short has no checkpoint of its own
		for i, step := range r.Steps {
			if step.State == api.Failed && (step.Name == request.Checkpoint || strconv.Itoa(i+1) == request.Checkpoint) {
				failed = i
			}
		}
	}
	if failed < 0 {
		return t, err
	}
	t.retries = r.Steps[failed].Name
	if t.Info, t.at, err = n.findCheckpoint(r.ID, strconv.Itoa(failed)); err != nil {
		return t, conflict("step %s cannot run again: the step before it has no usable checkpoint (0 is the task's start)", t.retries)
	}
	return t, nil
}

// findCheckpoint resolves an api.Restore's name. The task's start has Number 0.
func (n *Node) findCheckpoint(id, name string) (checkpoint.Info, position, error) {
	infos, err := n.chain(id).List()
	if err != nil {
		return checkpoint.Info{}, position{}, err
	}
	step, notNumber := strconv.Atoi(name)
	for _, info := range slices.Backward(infos) {
		at, err := decodePosition(info)
		if err == nil && (name == "" || at.Name == name || notNumber == nil && at.Cause == causeStep && at.Step == step) {
			return info, at, nil
		}
	}
	switch {
	case name == "0":
		return checkpoint.Info{}, position{}, nil
	case len(infos) == 0:
		err = conflict("task %s has no checkpoints: it took none, or they were pruned (0 is its start)", id)
	default:
		err = Invalid(fmt.Errorf("task %s has no usable checkpoint %q (see hutch checkpoints %[1]s)", id, name))
	}
	return checkpoint.Info{}, position{}, err
}

// sent splits what a task and those below it have sent into what its VM knows of at a position, and what came since.
func (n *Node) sent(id string, at position) (before, since []api.EarlierWrite, err error) {
	entries, err := n.Proposals.OfTask(id)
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
	below, err := n.descendants(id)
	for _, r := range below {
		list := &since
		if at.knows(r.ID) || slices.ContainsFunc(r.Ancestors, at.knows) {
			list = &before
		}
		entries, listErr := n.Proposals.OfTask(r.ID)
		*list, err = append(*list, gate.Ledger{}.Since(entries)...), errors.Join(err, listErr)
	}
	return before, since, err
}

// Rewind takes a task back to a checkpoint, drops the later ones, and lets it go on.
// along, unless it is nil, commits with that, and is told of the writes that stay done.
func (n *Node) Rewind(by Principal, id string, request api.Restore, along func(*audit.Tx, []api.EarlierWrite) error) (result api.Restored, err error) {
	request.Exec = nil
	n.control.Lock()
	defer n.control.Unlock()
	j, err := n.job(id)
	if err == nil {
		_, err = n.findTarget(n.snapshot(j), request) // before anything is stopped
	}
	if err != nil {
		return result, err
	}
	if n.snapshot(j).InspectOnly {
		return result, conflict("task %s only looked into another: rewind that one", id)
	}
	defer n.halt(j)()
	n.history.Lock()
	defer n.history.Unlock()
	to, err := n.findTarget(n.snapshot(j), request)
	if err != nil {
		return result, err
	}
	info, at := to.Info, to.at
	result.Retries = to.retries
	if _, result.Sent, err = n.sent(id, at); err != nil {
		return result, err
	}
	n.mu.Lock()
	orphaned := j.StartedBy != "" && n.live[j.StartedBy] == nil
	n.mu.Unlock()
	restored := n.restored(n.snapshot(j))
	// The new life is stored before any checkpoint goes, so no crash can hide a repeat.
	entry := audit.Record{Kind: audit.Task, Principal: by.Name, Detail: strings.TrimSpace(fmt.Sprintf("rewound to checkpoint %d %s", info.Number, at.Name))}
	if err := n.updateWith(j, entry, func(r *record) {
		r.State, r.Reason, r.ExitCode, r.Ended, r.Outputs, r.Refusals = api.Queued, "", nil, time.Time{}, 0, nil
		r.Attempt, r.Chosen, r.WaitingFor, r.Terminal = r.Attempt+1, info.Number, nil, api.Terminal{}
		r.ResumeAt, r.Outlives, r.Restored = &info.Number, orphaned, restored
		r.usage = usage{}
		r.resetSteps(at)
	}, func(tx *audit.Tx, _ *record) error {
		if along == nil {
			return nil
		}
		return along(tx, result.Sent)
	}); err != nil {
		return result, err
	}
	n.note(j, func(*record) { j.unsaved, j.left = nil, nil })
	defer n.enliven(j, nil)
	_ = os.Remove(n.dir(id, outputsFile))
	at, err = n.positionOf(j, info)
	if info.Number == 0 {
		at, err = position{}, nil
	}
	result.Task = n.snapshot(j).Task
	return result, errors.Join(err, n.chain(id).DropAfter(info.Number), j.log.Cut(at.Log))
}

// Fork starts a new task from a checkpoint. It has its parent's grants, and none of its approvals.
func (n *Node) Fork(by Principal, id string, request api.Restore) (result api.Restored, err error) {
	cfg, err := n.Config.Current()
	if err != nil {
		return result, err
	}
	n.control.Lock()
	defer n.control.Unlock()
	n.history.Lock()
	defer n.history.Unlock()
	j, err := n.job(id)
	if err != nil {
		return result, err
	}
	parent := n.snapshot(j)
	to, err := n.findTarget(parent, request)
	if err != nil {
		return result, err
	}
	info, at := to.Info, to.at
	result.Retries = to.retries
	spec, err := n.spec(id)
	if err != nil {
		return result, err
	}
	if request.Exec != nil {
		spec.Steps, spec.Checkpoints = []task.Step{{Name: "exec", Run: task.Command{Args: request.Exec.Args}}}, new(false)
		spec.Name = "" // so that the name still means the parent
	}
	if err := n.checkRoom(cfg, spec); err != nil {
		return result, err
	}
	var remembered []api.EarlierWrite
	if remembered, result.Sent, err = n.sent(id, at); err != nil {
		return result, err
	}
	parent.goBackTo(info.Number)

	r := newRecord(cfg, by, spec)
	r.Parent, r.Reason, r.Chosen = id, fmt.Sprintf("forked from checkpoint %d of %s", info.Number, id), info.Number
	r.Trusted, r.Lent, r.ImageDigest, r.ImageConfig = by.Admin && parent.Trusted, parent.Lent, parent.ImageDigest, parent.ImageConfig
	r.Remembered, r.ForkedAt, r.Bounds = slices.Concat(parent.Remembered, remembered), info.Number, parent.Bounds
	r.Restored, r.InputsSum = n.restored(parent), parent.InputsSum
	r.Inherited = slices.Concat(parent.Inherited, result.Sent)
	if request.Exec != nil {
		r.InspectOnly, r.Terminal = true, request.Exec.Terminal
		r.Reason += " to exec " + text.Clip(n.commandLine(request.Exec.Args), 1024)
	}
	var lent []api.Secret
	for _, name := range parent.Lent {
		if s, err := n.Secrets.Lent(id, name); err == nil {
			lent = append(lent, s)
		}
	}
	err = n.create(&r, spec, func(dir string) error {
		if err := os.Link(n.dir(id, inputsFile), filepath.Join(dir, inputsFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return errors.Join(n.chain(id).Share(checkpoint.Chain(filepath.Join(dir, checkpointsDir)), info.Number), durable.Sync(dir))
	}, lent, nil)
	result.Task = r.Task
	return result, err
}
