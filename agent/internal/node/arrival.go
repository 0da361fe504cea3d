package node

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hutch/hutch/agent/internal/tasklog"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

// arrival is what a new task brings to its first commit.
type arrival struct {
	spec  *task.Spec
	dir   string // has a passing name until then
	lent  []api.Secret
	along func(*audit.Tx) error // may be nil
}

func (a *arrival) discard() { _ = os.RemoveAll(a.dir) }

// create stores a new task, and queues it.
func (n *Node) create(r *record, spec *task.Spec, fill func(dir string) error, lent []api.Secret, along func(*audit.Tx) error) error {
	a, err := n.prepare(spec, fill)
	if err != nil {
		return err
	}
	defer a.discard()
	a.lent, a.along = lent, along
	return n.enter(r, a)
}

// spoolDir is on the tasks' file system, and apart from them, or each start would list them all to sweep it.
func (n *Node) spoolDir() string { return n.home.Path("tasks", ".spool") }

func (n *Node) prepare(spec *task.Spec, fill func(dir string) error) (*arrival, error) {
	dir, err := os.MkdirTemp(n.spoolDir(), durable.TempPrefix)
	if err != nil {
		return nil, err
	}
	if err := fill(dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &arrival{spec: spec, dir: dir}, nil
}

func (n *Node) enter(r *record, a *arrival) error {
	if err := n.arrive(r, a, func(tx *audit.Tx) error { return put(tx, r) }); err != nil {
		return err
	}
	n.enliven(&job{record: r.clone(), log: tasklog.Open(n.dir(r.ID))}, a.lent)
	return nil
}

// enterUnstored queues a task that nobody has been promised. It is stored with
// its first change, which spares the flash a commit.
func (n *Node) enterUnstored(r *record, a *arrival) {
	n.timetable.unstored.Store(r.ID, a)
	n.enliven(&job{record: r.clone(), log: tasklog.Open(n.dir(r.ID))}, nil)
}

func (n *Node) unstored(id string) *arrival {
	found, _ := n.timetable.unstored.Load(id)
	a, _ := found.(*arrival)
	return a
}

// commit runs a change that puts next, which is j's record. Hold j.saving.
func (n *Node) commit(j *job, next *record, change func(*audit.Tx) error) error {
	a := n.unstored(next.ID)
	if a == nil {
		return n.DB.Commit(change)
	}
	if err := n.arrive(next, a, change); err != nil {
		return err
	}
	n.timetable.unstored.Delete(next.ID)
	n.note(j, func(r *record) { r.Number = next.Number })
	return nil
}

// arrive names a task's folder and gives it a number. then commits with that, and puts the record.
func (n *Node) arrive(r *record, a *arrival, then func(*audit.Tx) error) error {
	if _, err := n.job(r.ID); errors.Is(err, store.ErrNotFound) {
		_ = os.RemoveAll(n.dir(r.ID)) // left by a crash, if this id was dispatched before
	}
	if err := os.Rename(a.dir, n.dir(r.ID)); err != nil {
		return err
	}
	encoded, _ := json.Marshal(a.spec)
	entry := audit.Record{
		Kind: audit.Task, Task: r.ID, State: string(api.Queued), Principal: r.Owner,
		Digest: fmt.Sprintf("%x", sha256.Sum256(encoded)), Detail: r.Name,
	}
	if r.State == api.Queued {
		entry.Detail = strings.TrimSpace(r.Name + " " + r.Reason)
	}
	old, release := n.oldRuns(r.Schedule)
	defer release()
	err := durable.Sync(n.home.Path("tasks"))
	if err == nil {
		err = n.DB.Commit(func(tx *audit.Tx) (err error) {
			if a.along != nil {
				if err := a.along(tx); err != nil {
					return err
				}
			}
			tx.Record(old.noted(entry))
			r.Number, err = store.TaskOrder.In(tx.Tx).NextSequence()
			return errors.Join(err, store.TaskOrder.Index(tx.Tx, r.Number, r.ID, true), indexLineage(tx.Tx, r, true),
				store.Specs.Put(tx.Tx, r.ID, a.spec), n.countStart(tx, r, old), then(tx))
		})
	}
	if err != nil {
		return errors.Join(err, os.Rename(n.dir(r.ID), a.dir))
	}
	return nil
}
