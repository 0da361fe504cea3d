package taskstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// These change in the commits that change their tasks, so that nothing has to read all tasks.
var (
	tasksByName = store.Declare("task-names")  // name and number: id
	tasksBelow  = store.Declare("tasks-below") // a ancestor's id and number: id
	endedTasks  = store.Declare("ended-tasks") // place in the order of ending: id

	// Checkpointed has, by number, the id of each task that had checkpoints when it ended.
	Checkpointed = store.Declare("checkpointed")
)

const (
	endedKey   = "ended-totals"
	indexedKey = "tasks-indexed"
)

// diskUsage is what a task that has ended takes up.
type diskUsage struct {
	Space int64  `json:"space,omitempty"` // of its files as it ended, apart from checkpoints
	Place uint64 `json:"place,omitempty"` // in endedTasks; only the stored record's is sure to be right
}

// Totals sums up the tasks that have ended.
type Totals struct {
	Tasks int   `json:"tasks"`
	Space int64 `json:"space"`
}

// EndedTotals needs no scan of the tasks.
func EndedTotals(tx *bolt.Tx) (t Totals) {
	_ = store.Meta.Get(tx, endedKey, &t) // absent until a task has ended
	return t
}

func groupPrefix(group string) []byte { return []byte(group + "\x00") }

func groupKey(group string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(groupPrefix(group), number)
}

func put(tx *audit.Tx, r *Record) error {
	return errors.Join(indexEnd(tx.Tx, r), store.Tasks.Put(tx.Tx, r.ID, r), store.LiveTasks.Index(tx.Tx, r.Number, r.ID, !r.State.Ended()))
}

// indexLineage lists a task under its name and its ancestors, which never change, or takes it off those lists.
func indexLineage(tx *bolt.Tx, r *Record, listed bool) (err error) {
	set := func(index store.Bucket, group string) {
		if listed {
			err = errors.Join(err, index.In(tx).Put(groupKey(group, r.Number), []byte(r.ID)))
		} else {
			err = errors.Join(err, index.In(tx).Delete(groupKey(group, r.Number)))
		}
	}
	if r.Name != "" {
		set(tasksByName, r.Name)
	}
	for _, above := range r.Ancestors {
		set(tasksBelow, above)
	}
	return err
}

// IDsBelow returns the tasks that descend from one, oldest first.
func IDsBelow(tx *bolt.Tx, id string) (ids []string) {
	cursor, prefix := tasksBelow.In(tx).Cursor(), groupPrefix(id)
	for key, below := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, below = cursor.Next() {
		ids = append(ids, string(below))
	}
	return ids
}

// indexEnd takes a task's stored record out of endedTasks, and lists r there if that has ended.
func indexEnd(tx *bolt.Tx, r *Record) error {
	var stored diskUsage
	if err := store.Tasks.Get(tx, r.ID, &stored); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	err := unlistEnded(tx, stored)
	r.Place = 0
	if err != nil || !r.State.Ended() {
		return err
	}
	t := EndedTotals(tx)
	r.Place, err = endedTasks.In(tx).NextSequence()
	return errors.Join(err, endedTasks.Index(tx, r.Place, r.ID, true), store.Meta.Put(tx, endedKey, Totals{t.Tasks + 1, t.Space + r.Space}))
}

func unlistEnded(tx *bolt.Tx, stored diskUsage) error {
	if stored.Place == 0 {
		return nil
	}
	t := EndedTotals(tx)
	return errors.Join(endedTasks.Index(tx, stored.Place, "", false), store.Meta.Put(tx, endedKey, Totals{t.Tasks - 1, t.Space - stored.Space}))
}

// Remove takes a task out of the database, if it is there.
func Remove(tx *bolt.Tx, id string) error {
	var r Record
	if err := store.Tasks.Get(tx, id, &r); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(store.Tasks.In(tx).Delete([]byte(id)), store.Specs.In(tx).Delete([]byte(id)), store.TaskOrder.Index(tx, r.Number, "", false),
		indexLineage(tx, &r, false), unlistEnded(tx, r.diskUsage), Checkpointed.Index(tx, r.Number, "", false))
}

// MarkDropped stores that a task which has ended is losing its files.
func MarkDropped(tx *bolt.Tx, r Record) error {
	totals := EndedTotals(tx)
	totals.Space -= r.Space
	r.Dropped, r.Space, r.Outputs = true, 0, 0
	return errors.Join(store.Tasks.Put(tx, r.ID, r), store.Meta.Put(tx, endedKey, totals), Checkpointed.Index(tx, r.Number, "", false))
}

// EndedIDs yields the tasks that have ended, in the order of their ends.
func EndedIDs(tx *bolt.Tx) iter.Seq[string] {
	return func(yield func(string) bool) {
		cursor := endedTasks.In(tx).Cursor()
		for key, id := cursor.First(); key != nil && yield(string(id)); key, id = cursor.Next() {
		}
	}
}

// spaceOf measures a task's files and those of its proposals.
func (s *Store) spaceOf(id string) int64 {
	return space.Own(s.Dir(id)) - space.Own(string(s.Chain(id))) + s.Proposals.SpaceOf(id)
}

func (s *Store) indexCheckpoints(tx *bolt.Tx, r *Record) error {
	if entries, _ := os.ReadDir(string(s.Chain(r.ID))); len(entries) == 0 {
		return nil
	}
	return Checkpointed.Index(tx, r.Number, r.ID, true)
}
