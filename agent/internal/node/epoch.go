package node

import (
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

// restoredKey has the number of the last task that came out of a backup or a repair.
const restoredKey = "restored-tasks"

// Epoch counts what a restore has stopped from going on by itself.
type Epoch struct{ Tasks, Proposals, Schedules int }

// NewEpoch changes an unpacked backup in dir. The node may have done anything since that was taken, so
// its live tasks end, its open proposals turn unknown, and what its schedules write needs a person.
func NewEpoch(dir home.Dir, taken time.Time) (epoch Epoch, err error) {
	n := &Node{home: dir, live: map[string]*job{}}
	if n.db, err = store.Open(dir.Path(databaseFile)); err != nil {
		return epoch, err
	}
	defer func() { err = errors.Join(err, n.db.Close()) }()
	if n.DB, err = audit.Open(n.db, string(dir), config.Default().Name); err != nil {
		return epoch, err
	}
	defer func() { err = errors.Join(err, n.DB.Close()) }()
	if n.Proposals, err = approval.Open(n.DB, dir.Path("proposals"), time.Now); err != nil {
		return epoch, err
	}
	detail := "from a backup of " + taken.Format(time.RFC3339) + "; what the node did after that is not in this log"
	entry := audit.Record{Kind: audit.Node, State: "restored", Detail: detail}
	if err := errors.Join(n.indexOlderTasks(), n.DB.Append(entry)); err != nil {
		return epoch, err
	}
	return n.beginEpoch("in the backup that the node was restored from", "the node was restored from a backup")
}

// beginEpoch stops everything that could repeat what the node has forgotten. After a crash it can be called again.
func (n *Node) beginEpoch(foundIn, cause string) (epoch Epoch, err error) {
	repeating, err := n.storedSchedules()
	if err != nil {
		return epoch, err
	}
	if err := n.DB.Commit(func(tx *audit.Tx) (err error) {
		for _, s := range repeating {
			s.Restored = true
			err = errors.Join(err, schedules.Put(tx.Tx, s.Name, s))
		}
		return errors.Join(err, store.Meta.Put(tx.Tx, restoredKey, store.TaskOrder.In(tx.Tx).Sequence()))
	}); err != nil {
		return epoch, err
	}
	epoch.Schedules = len(repeating)
	if epoch.Proposals, err = n.Proposals.MarkAllUnknown(foundIn); err != nil {
		return epoch, err
	}
	epoch.Tasks, err = n.endLiveTasks(cause + ", and does not know how far this task got")
	return epoch, err
}

func (n *Node) endLiveTasks(reason string) (int, error) {
	var ids []string
	if err := n.each(store.LiveTasks, func(r *record) bool {
		ids = append(ids, r.ID)
		return true
	}); err != nil {
		return 0, err
	}
	for _, id := range ids {
		j, err := n.job(id)
		if err == nil {
			err = n.end(j, api.Failed, api.ExitHutch, reason, "")
		}
		if err != nil {
			return 0, err
		}
	}
	return len(ids), nil
}

// restored reports whether the node may have forgotten writes of a task.
func (n *Node) restored(r record) bool {
	var last uint64
	err := n.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, restoredKey, &last) })
	return !errors.Is(err, store.ErrNotFound) && (err != nil || r.Restored || r.Number <= last)
}
