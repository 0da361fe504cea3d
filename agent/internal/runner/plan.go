package runner

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
)

// runPlanStep rehearses a step, and returns once its writes are done or will never be. In the second case the exit is a failure.
func (r *Run) runPlanStep(step task.Step, claim func(bytes int64) error) (exit channel.Exit, err error) {
	if r.where().Rehearsal == nil {
		if err := r.beginRehearsal(step.Name); err != nil {
			return exit, err
		}
	}
	if ended := r.where().Rehearsal.Exit; ended != nil {
		exit = *ended
	} else if exit, err = r.rehearse(step, claim); err != nil || r.cutting.Load() {
		return exit, err
	}
	failure, err := r.gate.FinishRehearsal(r.ctx, exit.Code == 0, r.task.Say)
	switch {
	case err != nil:
		return exit, err
	case failure == "":
		r.task.Say("step %s is done for real", step.Name)
		return exit, nil
	}
	r.task.Say("%s; what step %s printed was only a rehearsal", failure, step.Name)
	return channel.Exit{Code: cmp.Or(exit.Code, 1), Reason: strings.TrimPrefix(exit.Reason+"; "+failure, "; ")}, nil
}

// beginRehearsal first sets /out aside, since nothing that the step adds to it may be collected unless its plan is done.
func (r *Run) beginRehearsal(step string) error {
	at := r.where()
	var rehearsal taskstore.Rehearsal
	if at.Exit.HasOut {
		rehearsal.Out = taskstore.RehearsalFile(fmt.Sprint("out-", at.Step, ".tar"))
		if err := r.setOutAside(rehearsal.Out); err != nil {
			return fmt.Errorf("set %s aside for the rehearsal: %w", channel.OutDir, err)
		}
	}
	r.saver.Lock() // no checkpoint may have the position without the draft, or the reverse
	defer r.saver.Unlock()
	r.gate.Rehearse(plan.Draft{Step: step})
	r.advance(func(at *taskstore.Position) {
		at.Rehearsal = &rehearsal
		r.task.Say("step %s is a rehearsal: nothing that it reports is done until its plan is approved", step)
	})
	return nil
}

func (r *Run) setOutAside(name string) error {
	file, err := durable.Create(r.runner.Tasks.Dir(r.task.ID))
	if err != nil {
		return err
	}
	defer file.Discard()
	to, files := space.MeteredWriter(file, r.quota.Disk.Meter(space.Half, 0)), channel.Files{Path: channel.OutDir, Contents: true}
	if _, err := Fetch(r.ctx, r.session, files, to, r.cfg.Limits.Out, func(string, string) {}); err != nil {
		return err
	}
	return file.Commit(r.runner.Tasks.Dir(r.task.ID, name))
}

// rehearse runs the step. With the checkpoint after it, a crash leads to the same plan and not to a second rehearsal.
func (r *Run) rehearse(step task.Step, claim func(bytes int64) error) (channel.Exit, error) {
	exit, err := r.runStep(step, claim)
	if err != nil || r.cutting.Load() {
		return exit, err
	}
	r.advance(func(at *taskstore.Position) { at.Rehearsal = &taskstore.Rehearsal{Out: at.Rehearsal.Out, Exit: &exit} })
	if _, draft := r.gate.Snapshot(); exit.Code == 0 && !draft.Idle() {
		r.saveOptional(taskstore.CausePlan, "rehearsed")
	}
	return exit, nil
}

// storeDraft puts a draft into a file for a checkpoint to name. Within the checkpoint, it would be read whenever those are listed.
func (r *Run) storeDraft(at *taskstore.Position, draft plan.Draft) error {
	if at.Rehearsal == nil {
		return nil
	}
	encoded, err := json.Marshal(draft)
	if err != nil {
		return err
	}
	stored := *at.Rehearsal
	stored.Draft, at.Rehearsal = draftFile(encoded), &stored
	path := r.runner.Tasks.Dir(r.task.ID, stored.Draft)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := r.quota.Disk.Claim(int64(len(encoded)), space.Half); err != nil {
		return err
	}
	return durable.WriteFile(path, encoded)
}

func draftFile(encoded []byte) string {
	return taskstore.RehearsalFile(fmt.Sprintf("%.16x.json", sha256.Sum256(encoded)))
}

// loadDraft reads the draft of a checkpoint that was taken in a rehearsal. Without it, that checkpoint cannot be used.
func (r *Run) loadDraft(at taskstore.Position) (draft plan.Draft, err error) {
	if at.Rehearsal == nil {
		return draft, nil
	}
	encoded, err := os.ReadFile(r.runner.Tasks.Dir(r.task.ID, at.Rehearsal.Draft))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return draft, err
	}
	if draftFile(encoded) != at.Rehearsal.Draft || json.Unmarshal(encoded, &draft) != nil {
		return draft, fmt.Errorf("%w: its rehearsed writes are missing or damaged", vm.ErrUnloadable)
	}
	if at.Task != r.task.ID {
		draft = draft.Forked()
	}
	return draft, nil
}
