package node

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// These change in the commits that change their tasks, so that nothing has to read all tasks.
var (
	tasksByName  = store.Declare("task-names")   // name and number: id
	tasksBelow   = store.Declare("tasks-below")  // a forebear's id and number: id
	endedTasks   = store.Declare("ended-tasks")  // place in the order of ending: id
	checkpointed = store.Declare("checkpointed") // number: the id of a task that had checkpoints when it ended
)

const (
	endedKey   = "ended-totals"
	indexedKey = "tasks-indexed"
)

// remains is what a task has left behind.
type remains struct {
	Space int64  `json:"space,omitempty"` // of its files as it ended, apart from checkpoints
	Place uint64 `json:"place,omitempty"` // in endedTasks; only the stored record's is sure to be right
}

// totals sums up endedTasks.
type totals struct {
	Tasks int   `json:"tasks"`
	Space int64 `json:"space"`
}

func endedTotals(tx *bolt.Tx) (t totals) {
	_ = store.Meta.Get(tx, endedKey, &t) // absent until a task has ended
	return t
}

func groupPrefix(group string) []byte { return []byte(group + "\x00") }

func groupKey(group string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(groupPrefix(group), number)
}

// indexLineage lists a task under its name and its forebears, which never change, or takes it off those lists.
func indexLineage(tx *bolt.Tx, r *record, listed bool) (err error) {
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

// idsBelow returns the tasks that descend from one, oldest first.
func idsBelow(tx *bolt.Tx, id string) (ids []string) {
	cursor, prefix := tasksBelow.In(tx).Cursor(), groupPrefix(id)
	for key, below := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, below = cursor.Next() {
		ids = append(ids, string(below))
	}
	return ids
}

// indexEnd takes a task's stored record out of endedTasks, and lists r there if that has ended.
func indexEnd(tx *bolt.Tx, r *record) error {
	var stored remains
	if err := store.Tasks.Get(tx, r.ID, &stored); err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	err := unlistEnded(tx, stored)
	r.Place = 0
	if err != nil || !r.State.Ended() {
		return err
	}
	t := endedTotals(tx)
	r.Place, err = endedTasks.In(tx).NextSequence()
	return errors.Join(err, endedTasks.Index(tx, r.Place, r.ID, true), store.Meta.Put(tx, endedKey, totals{t.Tasks + 1, t.Space + r.Space}))
}

func unlistEnded(tx *bolt.Tx, stored remains) error {
	if stored.Place == 0 {
		return nil
	}
	t := endedTotals(tx)
	return errors.Join(endedTasks.Index(tx, stored.Place, "", false), store.Meta.Put(tx, endedKey, totals{t.Tasks - 1, t.Space - stored.Space}))
}

// remove takes a task out of the database, if it is there.
func remove(tx *bolt.Tx, id string) error {
	var r record
	if err := store.Tasks.Get(tx, id, &r); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(store.Tasks.In(tx).Delete([]byte(id)), store.Specs.In(tx).Delete([]byte(id)), store.TaskOrder.Index(tx, r.Number, "", false),
		indexLineage(tx, &r, false), unlistEnded(tx, r.remains), checkpointed.Index(tx, r.Number, "", false))
}

// spaceOf measures a task's files and those of its proposals.
func (n *Node) spaceOf(id string) int64 {
	return space.Own(n.dir(id)) - space.Own(string(n.chain(id))) + n.Proposals.SpaceOf(id)
}

func (n *Node) indexCheckpoints(tx *bolt.Tx, r *record) error {
	if entries, _ := os.ReadDir(string(n.chain(r.ID))); len(entries) == 0 {
		return nil
	}
	return checkpointed.Index(tx, r.Number, r.ID, true)
}

// indexOlderTasks builds the indexes of a database that was written without them. A crash only makes it start again.
func (n *Node) indexOlderTasks() error {
	const step = 1000
	var indexed bool
	_ = n.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, indexedKey, &indexed) })
	for after := uint64(0); !indexed; {
		var records []record
		err := n.DB.View(func(tx *bolt.Tx) (err error) {
			cursor := store.TaskOrder.In(tx).Cursor()
			for key, id := cursor.Seek(store.Key(after + 1)); key != nil && len(records) < step && err == nil; key, id = cursor.Next() {
				records, after = append(records, record{}), binary.BigEndian.Uint64(key)
				err = store.Tasks.Get(tx, string(id), &records[len(records)-1])
			}
			return err
		})
		if err != nil {
			return err
		}
		for i := range records {
			records[i].Space = n.spaceOf(records[i].ID)
		}
		indexed = len(records) < step
		if err := n.DB.Commit(func(tx *audit.Tx) (err error) {
			for _, r := range records {
				err = errors.Join(err, indexLineage(tx.Tx, &r, true), n.indexCheckpoints(tx.Tx, &r), put(tx, &r))
			}
			return errors.Join(err, store.Meta.Put(tx.Tx, indexedKey, indexed))
		}); err != nil {
			return err
		}
	}
	return nil
}
