package node

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// quota estimates the space of all checkpoints. It ignores removals, and is
// measured anew when it reaches the limit.
type quota struct {
	sync.Mutex
	used  int64
	limit int64 // 0 until it is first measured
}

// reserver returns the function that charges one checkpoint's bytes to the quota.
func (n *Node) reserver() func(int64) error {
	limit, q := int64(n.Settings().Limits.Checkpoints), &n.quota
	return func(bytes int64) error {
		q.Lock()
		q.used += bytes
		fits := q.used <= limit && q.limit == limit
		q.Unlock()
		if fits {
			return nil
		}
		used, err := n.evict(limit - bytes)
		q.Lock()
		defer q.Unlock()
		q.used, q.limit = used+bytes, limit
		if err == nil && q.used > limit {
			err = fmt.Errorf("live tasks' checkpoints fill the quota of %v (limits.checkpoints in hutch.yaml); the earlier ones are kept", units.Size(limit))
		}
		return err
	}
}

// evict returns the space of all checkpoints. If that is close to limit, it
// first removes those of the oldest tasks that have ended.
func (n *Node) evict(limit int64) (int64, error) {
	n.history.Lock()
	defer n.history.Unlock()
	chains, err := n.chains()
	used, target := space.Shared(chains...), limit/8*7
	if err != nil || used <= target {
		return used, err
	}
	freed, err := n.evictCheckpoints(used - target)
	return used - freed, err
}

// evictCheckpoints removes those of the oldest tasks that have ended, until some bytes are free. Hold history.
func (n *Node) evictCheckpoints(bytes int64) (freed int64, err error) {
	ended, err := n.endedBefore(checkpointed, 0)
	var emptied []record
	for _, r := range slices.Backward(ended) {
		if freed >= bytes {
			break
		}
		freed += space.Own(string(n.chain(r.ID)))
		emptied, err = append(emptied, r), errors.Join(err, n.chain(r.ID).DropAfter(0))
	}
	if err == nil {
		n.unlistCheckpoints(emptied)
	}
	return freed, err
}

// unlistCheckpoints is for tasks that have none left. Hold history.
func (n *Node) unlistCheckpoints(emptied []record) {
	if len(emptied) == 0 {
		return
	}
	_ = n.DB.Commit(func(tx *audit.Tx) (err error) { // a row that stays only costs a look into an empty folder
		for _, r := range emptied {
			err = errors.Join(err, checkpointed.Index(tx.Tx, r.Number, "", false))
		}
		return err
	})
}

// chains returns the folders that may hold checkpoints. One transaction sees a task that ends meanwhile in one index or the other.
func (n *Node) chains() (dirs []string, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error {
		add := func(_, id []byte) error {
			dirs = append(dirs, string(n.chain(string(id))))
			return nil
		}
		return errors.Join(store.LiveTasks.In(tx).ForEach(add), checkpointed.In(tx).ForEach(add))
	})
	slices.Sort(dirs)
	return slices.Compact(dirs), err
}

// checkpointMeter returns the function that claims room for one checkpoint. Parking gets more than the checkpoints
// that a task can do without, so that neither its own nor another task's stand in the way of that.
func (r *run) checkpointMeter(cause string) func(bytes int64) error {
	ofQuota, ofDisk := space.Half, space.Third
	if cause == causePark {
		ofQuota, ofDisk = space.Most, space.Most
	}
	meters := []func(int64) error{r.shares.checkpoints.Meter(ofQuota, 0), r.node.reserver(), r.shares.disk.Meter(ofDisk, 0)}
	return func(bytes int64) error {
		for _, meter := range meters {
			if err := meter(bytes); err != nil {
				return err
			}
		}
		return nil
	}
}
