package taskstore

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

var _, _ = store.Holds[Record](store.Tasks), store.Holds[task.Spec](store.Specs)

// Reindex makes the tables of a salvaged database agree with each other, and leaves the other indexes to BuildIndexes.
func Reindex(tx *bolt.Tx) error {
	proposers, err := approval.Reindex(tx)
	if err != nil {
		return err
	}
	last := store.TaskOrder.In(tx).Sequence()
	var tasks []Record
	err = store.Tasks.In(tx).ForEach(func(id, encoded []byte) error {
		var r Record
		if json.Unmarshal(encoded, &r) == nil && r.ID == string(id) {
			delete(proposers, r.ID)
			tasks, last = append(tasks, r), max(last, r.Number)
		}
		return nil
	})
	// A proposal is shown, settled and pruned with its task, so one stands in where that is lost.
	for _, id := range slices.Sorted(maps.Keys(proposers)) {
		last++
		tasks = append(tasks, Record{Number: last, Task: api.Task{
			ID: id, Name: proposers[id], State: api.Failed, ExitCode: new(api.ExitHutch), Reason: "its record was lost to damage", Steps: []api.Step{},
		}})
	}
	for _, index := range []store.Bucket{store.Tasks, store.TaskOrder, store.LiveTasks, tasksByName, tasksBelow, endedTasks, Checkpointed} {
		err = errors.Join(err, index.Empty(tx))
	}
	if err != nil {
		return err
	}
	for _, r := range tasks {
		r.Place = 0
		err = errors.Join(err, store.Tasks.Put(tx, r.ID, r), store.TaskOrder.Index(tx, r.Number, r.ID, true))
	}
	return errors.Join(err, store.TaskOrder.In(tx).SetSequence(last), store.Meta.Put(tx, endedKey, Totals{}), store.Meta.Put(tx, indexedKey, false))
}

// BuildIndexes lists the tasks by name, state and end, if a repair has left them without that. A crash only makes it start again.
func (s *Store) BuildIndexes() error {
	const step = 1000
	var indexed bool
	_ = s.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, indexedKey, &indexed) })
	for after := uint64(0); !indexed; {
		var records []Record
		err := s.DB.View(func(tx *bolt.Tx) (err error) {
			cursor := store.TaskOrder.In(tx).Cursor()
			for key, id := cursor.Seek(store.Key(after + 1)); key != nil && len(records) < step && err == nil; key, id = cursor.Next() {
				records, after = append(records, Record{}), binary.BigEndian.Uint64(key)
				err = store.Tasks.Get(tx, string(id), &records[len(records)-1])
			}
			return err
		})
		if err != nil {
			return err
		}
		for i := range records {
			records[i].Space = s.spaceOf(records[i].ID)
		}
		indexed = len(records) < step
		if err := s.DB.Commit(func(tx *audit.Tx) (err error) {
			for _, r := range records {
				err = errors.Join(err, indexLineage(tx.Tx, &r, true), s.indexCheckpoints(tx.Tx, &r), put(tx, &r))
			}
			return errors.Join(err, store.Meta.Put(tx.Tx, indexedKey, indexed))
		}); err != nil {
			return err
		}
	}
	return nil
}
