package retention

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// endedTree is a task with all below it. A child never goes alone: its parent, if rewound, would start it again and repeat its writes.
type endedTree struct {
	tasks      []taskstore.Record // the top is the last
	unreported bool               // the hub lacks some of it
}

func (t endedTree) top() taskstore.Record { return t.tasks[len(t.tasks)-1] }

func (t endedTree) beingFetched() bool { return time.Since(t.top().Ended).Abs() < fetchGrace }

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

// endedTrees yields the trees of which nothing is in use, in the order of their ends.
func (p *Pruner) endedTrees(tx *bolt.Tx, inUse map[string]bool) iter.Seq2[endedTree, error] {
	inFleet := p.Hub.Joined()
	return func(yield func(endedTree, error) bool) {
		for id := range taskstore.EndedIDs(tx) {
			if inUse[id] {
				continue
			}
			store.LimitMappedPages(tx)
			tasks, err := treeAt(tx, id)
			if err == nil && (tasks == nil || slices.ContainsFunc(tasks, func(r taskstore.Record) bool { return inUse[r.ID] })) {
				continue
			}
			unreported := inFleet && slices.ContainsFunc(tasks, func(r taskstore.Record) bool { return p.Hub.Lacks(tx, r.ID) })
			if !yield(endedTree{tasks, unreported}, err) {
				return
			}
		}
	}
}

// treeAt returns nil for a task that has one above it.
func treeAt(tx *bolt.Tx, id string) ([]taskstore.Record, error) {
	var top taskstore.Record
	if err := store.Tasks.Get(tx, id, &top); err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	if slices.ContainsFunc(top.Ancestors, func(above string) bool { return store.Tasks.In(tx).Get([]byte(above)) != nil }) {
		return nil, nil
	}
	below, err := taskstore.Below(tx, id)
	return append(below, top), err
}

// change is a part of a commit.
type change = func(*audit.Tx) error

func applyAll(tx *audit.Tx, changes []change) (err error) {
	for _, apply := range changes {
		err = errors.Join(err, apply(tx))
	}
	return err
}

// eraser returns the change that removes a task, with its proposals and files.
// The caller stays within the store's Exclusive and ReserveFiles until that is committed.
func (p *Pruner) eraser(r *taskstore.Record) (change, error) {
	proposals, err := p.Proposals.OfTask(r.ID)
	return func(tx *audit.Tx) error {
		tx.OnCommit(func() { _ = os.RemoveAll(p.Tasks.Dir(r.ID)) })
		return errors.Join(taskstore.Remove(tx.Tx, r.ID), p.Proposals.Forget(tx, proposals))
	}, err
}

// treeEraser returns the change that removes a task with its children, or nil while any of them has to stay.
func (p *Pruner) treeEraser(top taskstore.Record, inUse map[string]bool) change {
	children, err := p.Tasks.Below(top.ID)
	if err != nil {
		return nil
	}
	var erases []change
	for _, r := range append(children, top) {
		erase, err := p.eraser(&r)
		if err != nil || inUse[r.ID] {
			return nil
		}
		erases = append(erases, erase)
	}
	return func(tx *audit.Tx) error { return applyAll(tx, erases) }
}

// OldRuns returns, by id, the changes that remove those of a schedule's runs that can go. Call release once they are committed.
// It never waits, since a command that is under way may be waiting for the very run that the caller is storing.
func (p *Pruner) OldRuns(ids []string) (erasers map[string]change, release func()) {
	endExclusive := p.Tasks.TryExclusive(0)
	if endExclusive == nil {
		return nil, func() {}
	}
	releaseFiles := p.Tasks.TryReserveFiles()
	if releaseFiles == nil {
		return nil, endExclusive
	}
	if p.Hub.Joined() {
		_ = p.DB.View(func(tx *bolt.Tx) error { // after a failure to read, the commit fails too
			lacks := func(id string) bool { return p.Hub.Lacks(tx, id) }
			ids = slices.DeleteFunc(ids, func(id string) bool { return lacks(id) || slices.ContainsFunc(taskstore.IDsBelow(tx, id), lacks) })
			return nil
		})
	}
	erasers, inUse := map[string]change{}, p.Tasks.InUse()
	for _, id := range ids {
		h, err := p.Tasks.Get(id)
		if errors.Is(err, store.ErrNotFound) {
			erasers[id] = func(*audit.Tx) error { return nil } // a person has pruned it
		} else if err == nil && !inUse[id] {
			if erase := p.treeEraser(h.Snapshot(), inUse); erase != nil {
				erasers[id] = erase
			}
		}
	}
	return erasers, func() {
		releaseFiles()
		endExclusive()
	}
}
