package runner

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"

	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
)

// putState gives the VM its /state.
func (r *Run) putState() error {
	if r.spec.State == 0 {
		return nil
	}
	var folder bytes.Buffer
	w := tar.NewWriter(&folder)
	_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: state.Path[1:], Mode: 0o755})
	if err := errors.Join(w.Close(), r.session.Put(r.ctx, channel.Files{Path: "/", User: r.user()}, &folder)); err != nil {
		return fmt.Errorf("make %s: %w", state.Path, err)
	}
	stored := r.task.Snapshot()
	key := stored.Principal().StateKey(stored.Name)
	file, err := r.runner.States.Open(key)
	for errors.Is(err, state.ErrDamaged) { // failing would stop an unattended board for good
		if err := r.fallBack(key, err); err != nil {
			return err
		}
		file, err = r.runner.States.Open(key)
	}
	if file == nil {
		return err
	}
	defer file.Close()
	if err := r.session.Put(r.ctx, channel.Files{Path: state.Path, User: r.user()}, file); err != nil {
		return fmt.Errorf("copy %s in (for a large one, raise memory: or give a disk:): %w", state.Path, err)
	}
	return nil
}

// fallBack puts the previous version in the place of a damaged state. That version may not know of
// the last run's writes, so each write of this run needs a person.
func (r *Run) fallBack(key string, damage error) error {
	previous, revert, err := r.runner.States.Revert(key)
	if err != nil {
		return err
	}
	outcome, note := "reverted", "goes back to its previous version"
	if previous.File == "" {
		outcome, note = "lost", "starts empty, with no earlier version left"
	}
	entry := audit.Record{Kind: audit.State, State: outcome, Digest: previous.Digest, Detail: damage.Error()}
	distrust := func(stored *taskstore.Record) { stored.Restored = true }
	if err := r.task.UpdateWith(entry, distrust, func(tx *audit.Tx, stored *taskstore.Record) error {
		return errors.Join(revert(tx), notice.Post(tx, "state", fmt.Sprintf("the %s of %s was damaged: it %s", state.Path, stored.Name, note)))
	}); err != nil {
		return err
	}
	r.task.Say("%s %s, and each write of this run needs a person: %v", state.Path, note, damage)
	r.mu.Lock()
	defer r.mu.Unlock()
	granted := *r.granted
	granted.Restored, r.granted = true, &granted
	return nil
}

// fetchState stores the /state of a task whose steps have succeeded. It counts only once the task has.
func (r *Run) fetchState() error {
	stored := r.task.Snapshot()
	if stored.Carries == "" || r.where().Exit.Code != 0 {
		return nil
	}
	old, err := r.runner.States.Latest(stored.Carries)
	if err != nil {
		return err
	}
	if old.Number > stored.Number {
		r.task.Say("%s is not kept: task %s has left a later one", state.Path, old.Task)
		return nil
	}
	stream, err := r.session.Open(r.ctx, channel.KindGet, channel.Files{Path: state.Path, Contents: true})
	if err != nil {
		return err
	}
	defer stream.Close()
	dropped, done := leftOut(r.task, state.Path)
	content, written := r.quota.Disk.Spool(stream, space.Half)
	defer written()
	v, err := r.runner.States.Dir.Write(content, old.Version, int64(r.spec.State), dropped)
	done()
	if errors.Is(err, archive.ErrTooLarge) {
		err = fmt.Errorf("it is larger than %v, or has too many files (raise state:, or keep less)", r.spec.State)
	}
	if err != nil {
		return fmt.Errorf("%s is not kept, and the last good one stays: %w", state.Path, err)
	}
	var left *state.Left // nil also drops what an earlier run of this task left before it was parked
	if v != old.Version {
		left = &state.Left{Version: v, Key: stored.Carries, Task: stored.ID, Number: stored.Number}
	}
	r.task.Adjust(func(current *taskstore.Record) { current.LeftState = left })
	return nil
}
