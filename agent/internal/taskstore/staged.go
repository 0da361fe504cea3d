package taskstore

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

// Staged is a new task before its first commit.
type Staged struct {
	Spec *task.Spec
	Dir  string // its folder, under a temporary name
	// Along, unless it is nil, commits with the task. Its error stops the task from being stored.
	Along func(*audit.Tx) error
	// Replace, unless it is nil, is called just before that commit.
	Replace func() Replacement
}

// Replacement removes older tasks in the commit that stores a new one.
type Replacement struct {
	Detail string // is added to the new task's audit record
	Change func(*audit.Tx, *Record) error
	Done   func() // is called after the commit, whatever its result
}

// Discard removes the folder, unless the task has been stored.
func (a *Staged) Discard() { _ = os.RemoveAll(a.Dir) }

// stagingDir is on the tasks' file system, but apart from them, so that a start can sweep it without listing them all.
func stagingDir(dir home.Dir) string { return dir.Path("tasks", ".spool") }

// ClearStaged removes the staged tasks that a crash has left. Call it before Stage.
func ClearStaged(dir home.Dir) error {
	durable.Sweep(stagingDir(dir))
	return os.MkdirAll(stagingDir(dir), 0o700)
}

// Stage makes a new task's folder, and lets fill put files there.
func (s *Store) Stage(spec *task.Spec, fill func(dir string) error) (*Staged, error) {
	dir, err := os.MkdirTemp(stagingDir(s.Home), durable.TempPrefix)
	if err != nil {
		return nil, err
	}
	if err := fill(dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Staged{Spec: spec, Dir: dir}, nil
}

// Add stores a new task. It is not live until Activate.
func (s *Store) Add(r *Record, staged *Staged) (*Handle, error) {
	if err := s.commitNew(r, staged, func(tx *audit.Tx) error { return put(tx, r) }); err != nil {
		return nil, err
	}
	return s.handle(r.clone()), nil
}

// AddLater is Add for a task that nobody has been promised. It is stored with its first change, which spares the flash a commit.
func (s *Store) AddLater(r *Record, staged *Staged) *Handle {
	h := s.handle(r.clone())
	h.staged.Store(staged)
	return h
}

// Unstored reports whether a task from AddLater is still waiting for both its VM and its first commit.
func Unstored(r *Record) bool { return r.Number == 0 && !r.HasVM && !r.State.Ended() }

// StoreNow commits a task if it is Unstored.
func (h *Handle) StoreNow() error {
	h.saving.Lock()
	defer h.saving.Unlock()
	r := h.Snapshot()
	if !Unstored(&r) {
		return nil
	}
	return h.commit(&r, func(tx *audit.Tx) error { return put(tx, &r) })
}

// commit runs a change that stores next as the task's record. Hold h.saving.
func (h *Handle) commit(next *Record, change func(*audit.Tx) error) error {
	staged := h.staged.Load()
	if staged == nil {
		return h.store.DB.Commit(change)
	}
	if err := h.store.commitNew(next, staged, change); err != nil {
		return err
	}
	h.staged.Store(nil)
	h.Note(func(r *Record) { r.Number = next.Number })
	return nil
}

// commitNew names a task's folder and gives the task a number. then is part of that commit, and stores the record.
func (s *Store) commitNew(r *Record, a *Staged, then func(*audit.Tx) error) error {
	if _, err := s.Get(r.ID); errors.Is(err, store.ErrNotFound) {
		_ = os.RemoveAll(s.Dir(r.ID)) // left by a crash, if this id was dispatched before
	}
	if err := os.Rename(a.Dir, s.Dir(r.ID)); err != nil {
		return err
	}
	encoded, _ := json.Marshal(a.Spec)
	entry := audit.Record{
		Kind: audit.Task, Task: r.ID, State: string(api.Queued), Principal: r.Owner,
		Digest: fmt.Sprintf("%x", sha256.Sum256(encoded)), Detail: r.Name,
	}
	if r.State == api.Queued {
		entry.Detail = strings.TrimSpace(strings.TrimSpace(r.Name+" "+r.Trigger) + " " + r.Reason)
	}
	replacement := Replacement{Change: func(*audit.Tx, *Record) error { return nil }}
	if a.Replace != nil {
		replacement = a.Replace()
		defer replacement.Done()
	}
	entry.Detail += replacement.Detail
	err := durable.Sync(s.Home.Path("tasks"))
	if err == nil {
		err = s.DB.Commit(func(tx *audit.Tx) (err error) {
			if a.Along != nil {
				if err := a.Along(tx); err != nil {
					return err
				}
			}
			tx.Record(entry)
			r.Number, err = store.TaskOrder.In(tx.Tx).NextSequence()
			return errors.Join(err, store.TaskOrder.Index(tx.Tx, r.Number, r.ID, true), indexLineage(tx.Tx, r, true),
				store.Specs.Put(tx.Tx, r.ID, a.Spec), replacement.Change(tx, r), then(tx))
		})
	}
	if err != nil {
		return errors.Join(err, os.Rename(s.Dir(r.ID), a.Dir))
	}
	return nil
}
