package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/checkpoint"
)

// target is where a rewind or a fork goes.
type target struct {
	checkpoint.Info
	at      taskstore.Position
	retries string // the failed step that it comes before
}

// findTarget resolves a request's checkpoint. For a step that failed it finds the point before that step, unless it is to be skipped.
func (q *Queue) findTarget(r taskstore.Record, request api.Restore) (t target, err error) {
	if r.Dropped {
		return t, errkind.Conflict("task %s cannot run again: its files were dropped for want of space", r.ID)
	}
	t.Info, t.at, err = q.Tasks.FindCheckpoint(r.ID, request.Checkpoint)
	failed := -1
	switch {
	case request.Skip && request.Exec == nil && t.at.AfterFailure() && t.at.Rehearsal != nil:
		return t, errkind.Conflict("step %s cannot be skipped: later steps would see what it only rehearsed (run it again, without --skip)", t.at.Name)
	case request.Skip || request.Exec != nil:
	case err == nil && t.at.AfterFailure():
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
	if t.Info, t.at, err = q.Tasks.FindCheckpoint(r.ID, strconv.Itoa(failed)); err != nil {
		return t, errkind.Conflict("step %s cannot run again: the step before it has no usable checkpoint (0 is the task's start)", t.retries)
	}
	return t, nil
}

// Rewind takes a task back to a checkpoint, drops the later ones, and lets it go on.
// along, unless it is nil, commits with that, and is told of the writes that stay done.
func (q *Queue) Rewind(
	by taskstore.Principal, id string, request api.Restore, along func(*audit.Tx, []api.EarlierWrite) error,
) (result api.Restored, err error) {
	request.Exec = nil
	defer q.Tasks.Exclusive()()
	h, err := q.Tasks.Get(id)
	if err == nil {
		_, err = q.findTarget(h.Snapshot(), request) // before anything is stopped
	}
	if err != nil {
		return result, err
	}
	if h.Snapshot().InspectOnly {
		return result, errkind.Conflict("task %s only looked into another: rewind that one", id)
	}
	defer q.halt(h)()
	defer q.Tasks.ReserveFiles()()
	to, err := q.findTarget(h.Snapshot(), request)
	if err != nil {
		return result, err
	}
	info, at := to.Info, to.at
	result.Retries = to.retries
	if _, result.Sent, err = q.Tasks.Sent(id, at); err != nil {
		return result, err
	}
	stored := h.Snapshot()
	orphaned, restored := stored.StartedBy != "" && q.Tasks.Live(stored.StartedBy) == nil, q.Tasks.Restored(stored)
	// The new attempt is stored before any checkpoint goes, so no crash can hide a repeat.
	detail := strings.TrimSpace(fmt.Sprintf("rewound to checkpoint %d %s", info.Number, at.Name))
	entry := audit.Record{Kind: audit.Task, Principal: by.Name, Detail: detail}
	if err := h.UpdateWith(entry, func(r *taskstore.Record) {
		r.State, r.Reason, r.ExitCode, r.Ended, r.Outputs, r.Refusals = api.Queued, "", nil, time.Time{}, 0, nil
		r.Attempt, r.Chosen, r.WaitingFor, r.Terminal = r.Attempt+1, info.Number, nil, api.Terminal{}
		r.ResumeAt, r.Outlives, r.Restored = &info.Number, orphaned, restored
		r.Usage, r.ResultAt, r.ResultError = taskstore.Usage{}, nil, ""
		r.ResetSteps(at)
	}, func(tx *audit.Tx, _ *taskstore.Record) error {
		if along == nil {
			return nil
		}
		return along(tx, result.Sent)
	}); err != nil {
		return result, err
	}
	h.Note(func(r *taskstore.Record) { r.Unsaved, r.LeftState, r.OldOutputs = nil, nil, false })
	defer q.Enqueue(h, nil)
	q.Tasks.RemoveCollected(id)
	at, err = h.PositionAt(info)
	if info.Number == 0 {
		at, err = taskstore.Position{}, nil
	}
	result.Task = h.Snapshot().Task
	return result, errors.Join(err, q.Tasks.Chain(id).DropAfter(info.Number), h.Log.Cut(at.Log))
}

// Fork starts a new task from a checkpoint. It has its parent's grants, and none of its approvals.
func (q *Queue) Fork(by taskstore.Principal, id string, request api.Restore) (result api.Restored, err error) {
	cfg, err := q.Config.Current()
	if err == nil && request.Exec != nil {
		err = errkind.Invalid(request.Exec.Validate())
	}
	if err != nil {
		return result, err
	}
	defer q.Tasks.Exclusive()()
	defer q.Tasks.ReserveFiles()()
	h, err := q.Tasks.Get(id)
	if err != nil {
		return result, err
	}
	parent := h.Snapshot()
	to, err := q.findTarget(parent, request)
	if err != nil {
		return result, err
	}
	info, at := to.Info, to.at
	result.Retries = to.retries
	spec, err := h.Spec()
	if err != nil {
		return result, err
	}
	if request.Exec != nil {
		runOnly(spec, request.Exec)
	}
	if err := q.CheckRoom(cfg, spec); err != nil {
		return result, err
	}
	var remembered []api.EarlierWrite
	if remembered, result.Sent, err = q.Tasks.Sent(id, at); err != nil {
		return result, err
	}
	parent.GoBackTo(info.Number)

	r := taskstore.NewRecord(cfg, by, spec)
	r.Parent, r.Reason, r.Chosen = id, fmt.Sprintf("forked from checkpoint %d of %s", info.Number, id), info.Number
	r.Trusted, r.Lent, r.ImageDigest, r.ImageConfig = by.Admin && parent.Trusted, parent.Lent, parent.ImageDigest, parent.ImageConfig
	r.Remembered, r.ForkedAt, r.Bounds = slices.Concat(parent.Remembered, remembered), info.Number, parent.Bounds
	r.Restored, r.InputsSum, r.Change = q.Tasks.Restored(parent), parent.InputsSum, parent.Change
	r.Inherited, r.Workspace, r.Project = slices.Concat(parent.Inherited, result.Sent), parent.Workspace, parent.Project
	if request.Exec != nil {
		r.InspectOnly, r.Terminal, r.Cwd, r.Workspace = true, request.Exec.Terminal, request.Exec.Cwd, ""
		r.Reason += " to exec " + text.Clip(q.Secrets.BlankCommand(cfg, request.Exec.Described()), 1024)
	}
	var lent []api.Secret
	for _, name := range parent.Lent {
		if s, err := q.Secrets.Lent(id, name); err == nil {
			lent = append(lent, s)
		}
	}
	staged, err := q.Tasks.Stage(spec, func(dir string) error {
		if err := os.Link(q.Tasks.Dir(id, taskstore.InputsFile), filepath.Join(dir, taskstore.InputsFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		chain := checkpoint.Chain(filepath.Join(dir, taskstore.CheckpointsDir))
		return errors.Join(q.Tasks.Chain(id).Share(chain, info.Number), q.Tasks.ShareRehearsals(id, dir), durable.Sync(dir))
	})
	if err == nil {
		defer staged.Discard()
		err = q.Add(&r, staged, lent)
	}
	result.Task = r.Task
	return result, err
}

// runOnly makes a fork's spec that of one command.
func runOnly(spec *task.Spec, command *api.Exec) {
	spec.Steps, spec.Checkpoints, spec.Sandbox = []task.Step{{Name: "exec", Run: task.Command{Args: command.Args}}}, new(false), false
	spec.Name = "" // so that the name still means the parent
	if command.Timeout > 0 {
		spec.Timeout = min(spec.Timeout, command.Timeout)
	}
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	maps.Copy(env, command.Env)
	spec.Env = env
}
