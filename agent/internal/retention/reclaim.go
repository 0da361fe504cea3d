package retention

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// WorkingRoom is how much a task can have at the cost of others' results. One that wants more can only push out caches.
func (p *Pruner) WorkingRoom() int64 { return min(p.Disk.Size()/16, 64<<20) }

// Reclaim frees some bytes, of what is cheapest to lose: templates, then the checkpoints of tasks that have ended,
// and then, unless mayGo is nil, what repairs have set aside and the ended tasks that it accepts.
// It frees a little more, so that the next claim need not come here.
func (p *Pruner) Reclaim(short int64, mayGo func(*taskstore.Record) bool) {
	p.Disk.Remeasure()
	needed := p.Disk.Free() + short
	wanted := needed + p.WorkingRoom()/4
	lacking := func(target int64) int64 {
		p.Disk.Remeasure()
		return target - p.Disk.Free()
	}
	err := p.evictTemplates(func(int) bool { return lacking(wanted) > 0 })
	if more := lacking(wanted); more > 0 {
		release := p.Tasks.ReserveFiles()
		_, evictErr := p.evictCheckpoints(more)
		release()
		err = errors.Join(err, evictErr, p.evictTemplates(func(int) bool { return lacking(wanted) > 0 }))
	}
	if least := lacking(needed); least > 0 && mayGo != nil && mayGo(&taskstore.Record{}) {
		repair.EvictDamaged(p.Home, least)
	}
	if least := lacking(needed); least > 0 && mayGo != nil {
		err = errors.Join(err, p.evictTasks(least, lacking(wanted), mayGo))
	}
	if err != nil {
		slog.Error("make room on the disk", "error", err)
	}
}

// makeWorkingRoom gives up caches when the disk is full, so that the tasks and writes that the node has can go on.
func (p *Pruner) makeWorkingRoom() {
	if free := p.Disk.Free(); free <= 0 {
		p.Reclaim(space.Step-free, nil)
	}
}

// evictTasks removes the oldest tasks, first those that a hub has or that have none. It removes nothing unless that frees at least so much.
func (p *Pruner) evictTasks(least, wanted int64, mayGo func(*taskstore.Record) bool) error {
	release := p.Tasks.TryExclusive(2 * time.Second)
	if release == nil {
		return nil
	}
	defer release()
	defer p.Tasks.ReserveFiles()()
	inUse := p.Tasks.InUse()
	var victims []endedTree
	if err := p.DB.View(func(tx *bolt.Tx) (err error) {
		victims, err = p.oldestTrees(tx, inUse, wanted, mayGo)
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
		if err := p.evictTrees(batch, inUse); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pruner) oldestTrees(tx *bolt.Tx, inUse map[string]bool, wanted int64, mayGo func(*taskstore.Record) bool) ([]endedTree, error) {
	var reported, unreported []endedTree
	var inReported, inUnreported int64
	for tree, err := range p.endedTrees(tx, inUse) {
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

func (p *Pruner) evictTrees(trees []endedTree, inUse map[string]bool) error {
	var pruned []string
	var changes []change
	for _, tree := range trees {
		if tree.unreported {
			for _, r := range tree.tasks {
				changes = append(changes, func(tx *audit.Tx) error { return p.dropFiles(tx, r.ID) })
			}
		} else if erase := p.treeEraser(tree.top(), inUse); erase != nil {
			pruned, changes = append(pruned, tree.top().ID), append(changes, erase)
		}
	}
	return p.DB.Commit(func(tx *audit.Tx) error {
		if len(pruned) > 0 {
			tx.Record(audit.Record{Kind: audit.Config, Detail: "the space budget pruned " + strings.Join(pruned, ", ")})
		}
		return applyAll(tx, changes)
	})
}

// dropFiles removes what a task has stored, though the hub lacks some of it. The record stays, so that the hub hears of the gap.
func (p *Pruner) dropFiles(tx *audit.Tx, id string) error {
	var r taskstore.Record
	if err := store.Tasks.Get(tx.Tx, id, &r); err != nil || r.Dropped {
		return err
	}
	tx.Record(audit.Record{Kind: audit.Gap, Task: id, State: "dropped", Detail: api.DroppedNote})
	tx.OnCommit(func() { _ = os.RemoveAll(p.Tasks.Dir(id)) })
	p.Proposals.DropFiles(tx.Tx, id)
	const told = "for want of space, the node dropped the logs and outputs of tasks that the hub lacked (hutch fleet audit --kind gap names them)"
	return errors.Join(taskstore.MarkDropped(tx.Tx, r), notice.Post(tx, "dropped", told))
}
