package node

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
)

// reclaim frees some bytes, of what is cheapest to lose: templates, then the checkpoints of tasks that have ended,
// and then, unless mayGo is nil, what repairs have set aside and the ended tasks that it accepts.
// It frees a little more, so that the next claim need not come here.
func (n *Node) reclaim(short int64, mayGo func(*record) bool) {
	n.disk.Remeasure()
	needed := n.disk.Free() + short
	wanted := needed + n.workingRoom()/4
	lacking := func(target int64) int64 {
		n.disk.Remeasure()
		return target - n.disk.Free()
	}
	err := n.evictTemplates(func(int) bool { return lacking(wanted) > 0 })
	if more := lacking(wanted); more > 0 {
		n.history.Lock()
		_, evictErr := n.evictCheckpoints(more)
		n.history.Unlock()
		err = errors.Join(err, evictErr, n.evictTemplates(func(int) bool { return lacking(wanted) > 0 }))
	}
	if least := lacking(needed); least > 0 && mayGo != nil && mayGo(&record{}) {
		evictDamaged(n.home, least)
	}
	if least := lacking(needed); least > 0 && mayGo != nil {
		err = errors.Join(err, n.evictTasks(least, lacking(wanted), mayGo))
	}
	if err != nil {
		slog.Error("make room on the disk", "error", err)
	}
}

// makeWorkingRoom gives up caches when the disk is full, so that the tasks and writes that the node has can go on.
func (n *Node) makeWorkingRoom() {
	if free := n.disk.Free(); free <= 0 {
		n.reclaim(space.Step-free, nil)
	}
}

// evictTasks removes the oldest tasks, first those that a hub has or that have none. It removes nothing unless that frees at least so much.
func (n *Node) evictTasks(least, wanted int64, mayGo func(*record) bool) error {
	if !n.tryControl() {
		return nil
	}
	defer n.control.Unlock()
	n.history.Lock()
	defer n.history.Unlock()
	inUse := n.inUse()
	var victims []endedTree
	if err := n.DB.View(func(tx *bolt.Tx) (err error) {
		victims, err = n.oldestTrees(tx, inUse, wanted, mayGo)
		return err
	}); err != nil {
		return err
	}
	var freed int64
	for _, tree := range victims {
		freed += tree.space()
	}
	if freed < least {
		return nil
	}
	for batch := range slices.Chunk(victims, pruneBatch) {
		if err := n.evictTrees(batch, inUse); err != nil {
			return err
		}
	}
	return nil
}

// tryControl gives up after a while, since whoever holds the lock may be waiting for the caller's task.
func (n *Node) tryControl() bool {
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if n.control.TryLock() {
			return true
		}
	}
	return false
}

// space is about what the tree's files take: each task has a folder and a last block that is not full.
func (t endedTree) space() (total int64) {
	const overhead = 8 << 10
	for _, r := range t.tasks {
		if !r.Dropped {
			total += r.Space + overhead
		}
	}
	return total
}

func (n *Node) oldestTrees(tx *bolt.Tx, inUse map[string]bool, wanted int64, mayGo func(*record) bool) ([]endedTree, error) {
	var reported, unreported []endedTree
	var inReported, inUnreported int64
	for tree, err := range endedTrees(tx, inUse, link.InFleet(n.home)) {
		if err != nil {
			return nil, err
		}
		switch top := tree.top(); {
		case inReported >= wanted:
			return reported, nil
		case top.Dropped || !mayGo(&top):
		case tree.unreported && inUnreported < wanted:
			unreported, inUnreported = append(unreported, tree), inUnreported+tree.space()
		case !tree.unreported && !tree.beingFetched():
			reported, inReported = append(reported, tree), inReported+tree.space()
		}
	}
	for _, tree := range unreported {
		if inReported >= wanted {
			break
		}
		reported, inReported = append(reported, tree), inReported+tree.space()
	}
	return reported, nil
}

func (n *Node) evictTrees(trees []endedTree, inUse map[string]bool) error {
	var pruned []string
	var changes []func(*audit.Tx) error
	for _, tree := range trees {
		if tree.unreported {
			for _, r := range tree.tasks {
				changes = append(changes, func(tx *audit.Tx) error { return n.dropFiles(tx, r.ID) })
			}
		} else if erase := n.treeEraser(tree.top(), inUse); erase != nil {
			pruned, changes = append(pruned, tree.top().ID), append(changes, erase)
		}
	}
	return n.DB.Commit(func(tx *audit.Tx) (err error) {
		if len(pruned) > 0 {
			tx.Record(audit.Record{Kind: audit.Config, Detail: "the space budget pruned " + strings.Join(pruned, ", ")})
		}
		for _, change := range changes {
			err = errors.Join(err, change(tx))
		}
		return err
	})
}

// dropFiles removes what a task has stored though the hub lacks some of it. The task stays, so that the hub hears of the gap.
func (n *Node) dropFiles(tx *audit.Tx, id string) error {
	var r record
	if err := store.Tasks.Get(tx.Tx, id, &r); err != nil || r.Dropped {
		return err
	}
	totals := endedTotals(tx.Tx)
	totals.Space -= r.Space
	r.Dropped, r.Space, r.Outputs = true, 0, 0
	tx.Record(audit.Record{Kind: audit.Gap, Task: id, State: "dropped", Detail: api.DroppedNote})
	tx.OnCommit(func() { _ = os.RemoveAll(n.dir(id)) })
	n.Proposals.DropFiles(tx.Tx, id)
	return errors.Join(store.Tasks.Put(tx.Tx, id, r), store.Meta.Put(tx.Tx, endedKey, totals), checkpointed.Index(tx.Tx, r.Number, "", false),
		postNotice(tx, "dropped", "for want of space, the node dropped the logs and outputs of tasks that the hub lacked (hutch fleet audit --kind gap names them)"))
}
