package node

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
)

var _, _ = store.Holds[record](store.Tasks), store.Holds[task.Spec](store.Specs)

// reindex makes the tables of a salvaged database agree with each other. The next start lists the tasks by name, state and end.
func reindex(tx *bolt.Tx) error {
	proposers, err := approval.Reindex(tx)
	if err != nil {
		return err
	}
	last := store.TaskOrder.In(tx).Sequence()
	var tasks []record
	err = store.Tasks.In(tx).ForEach(func(id, encoded []byte) error {
		var r record
		if json.Unmarshal(encoded, &r) == nil && r.ID == string(id) {
			delete(proposers, r.ID)
			tasks, last = append(tasks, r), max(last, r.Number)
		}
		return nil
	})
	// A proposal is shown, settled and pruned with its task, so one stands in where that is lost.
	for _, id := range slices.Sorted(maps.Keys(proposers)) {
		last++
		tasks = append(tasks, record{Number: last, Task: api.Task{
			ID: id, Name: proposers[id], State: api.Failed, ExitCode: new(api.ExitHutch), Reason: "its record was lost to damage", Steps: []api.Step{},
		}})
	}
	for _, index := range []store.Bucket{store.Tasks, store.TaskOrder, store.LiveTasks, tasksByName, tasksBelow, endedTasks, checkpointed} {
		err = errors.Join(err, index.Empty(tx))
	}
	if err != nil {
		return err
	}
	for _, r := range tasks {
		r.Place = 0
		err = errors.Join(err, store.Tasks.Put(tx, r.ID, r), store.TaskOrder.Index(tx, r.Number, r.ID, true))
	}
	return errors.Join(err, store.TaskOrder.In(tx).SetSequence(last), store.Meta.Put(tx, endedKey, totals{}), store.Meta.Put(tx, indexedKey, false))
}
