package taskstore_test

import (
	"math"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func TestNoTwoPrincipalsShareAState(t *testing.T) {
	keys := map[string]bool{}
	for _, by := range []taskstore.Principal{nodetest.Ann, nodetest.Bob, {UID: math.MaxUint32, Name: "fleet:a"}, {UID: math.MaxUint32, Name: "fleet:a/b"}} {
		for _, name := range []string{"b/c", "c"} {
			keys[by.StateKey(name)] = true
		}
	}
	if len(keys) != 8 {
		t.Errorf("keys: %v", keys)
	}
}

func TestIndexingAgainChangesNothing(t *testing.T) {
	n := nodetest.New(t, "")
	n.Add("a", 100)
	n.Finish("a", "b")
	n.Must(n.DB.Commit(func(tx *audit.Tx) error { return store.Meta.Put(tx.Tx, taskstore.IndexedKey, false) }))
	n.Must(n.Tasks.BuildIndexes())
	n.Must(n.DB.View(func(tx *bolt.Tx) error {
		if got, rows := taskstore.EndedTotals(tx), taskstore.EndedTasks.In(tx).Stats().KeyN; got != (taskstore.Totals{Tasks: 2, Space: 100}) || rows != 2 {
			t.Errorf("%+v in %d rows", got, rows)
		}
		return nil
	}))
}
