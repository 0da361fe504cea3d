package node

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
)

const (
	// retainPause spaces out the looks at the limits, however many commits there are.
	retainPause = time.Second
	// fetchGrace is how long retention.size spares a task, since its client is fetching the outputs.
	fetchGrace = time.Minute
	// pruneBatch is how many trees of tasks go in one commit.
	pruneBatch = 128
)

// retain keeps the node within its retention, until ctx ends. Only a commit or a full disk wakes it, so an idle node stays asleep.
func (n *Node) retain(ctx context.Context) {
	for told := ""; ctx.Err() == nil; {
		committed, crowded := n.DB.Committed(), n.crowded.Next()
		n.makeWorkingRoom()
		var again <-chan time.Time
		spared, err := n.applyRetention(ctx)
		if spared {
			again = time.After(fetchGrace)
		}
		if err != nil && err.Error() != told {
			told = err.Error()
			slog.Error("the state folder keeps growing", "error", err)
		}
		select {
		case <-committed:
		case <-crowded:
		case <-again:
		case <-ctx.Done():
		}
		select {
		case <-time.After(retainPause):
		case <-ctx.Done():
		}
	}
}

// applyRetention reports whether it left something only for being too young.
func (n *Node) applyRetention(ctx context.Context) (spared bool, _ error) {
	cfg, configErr := n.Config.Current()
	if configErr != nil {
		return false, nil //nolint:nilerr // status tells of it, and the defaults may keep less than the owner wants
	}
	limit, inFleet := cfg.Retention, link.InFleet(n.home)
	var err error
	if limit.Records > 0 && !inFleet {
		err = n.DB.Prune(math.MaxInt64, int64(limit.Records))
	}
	var held totals
	_ = n.DB.View(func(tx *bolt.Tx) error {
		held = endedTotals(tx)
		return nil
	})
	// An eighth below the limit that was passed, so that not every task costs a further commit.
	switch {
	case held.Tasks > limit.Tasks:
		limit.Tasks -= limit.Tasks / 8
	case held.Space > int64(limit.Size):
		limit.Size -= limit.Size / 8
	default:
		return false, err
	}
	for pruned := pruneBatch; pruned == pruneBatch && err == nil && ctx.Err() == nil; {
		pruned, spared, err = n.pruneOldest(limit, inFleet)
	}
	return spared, err
}

// pruneOldest removes one batch of the tasks that ended first, each with its children.
func (n *Node) pruneOldest(limit config.Retention, inFleet bool) (pruned int, spared bool, err error) {
	n.control.Lock()
	defer n.control.Unlock()
	n.history.Lock()
	defer n.history.Unlock()
	inUse := n.inUse()
	var tops []record
	if err := n.DB.View(func(tx *bolt.Tx) (err error) {
		tops, spared, err = surplus(tx, limit, inUse, inFleet)
		return err
	}); err != nil {
		return 0, false, err
	}
	var ids []string
	var erases []func(*audit.Tx) error
	for _, top := range tops {
		if erase := n.treeEraser(top, inUse); erase != nil {
			ids, erases = append(ids, top.ID), append(erases, erase)
		}
	}
	if len(ids) == 0 {
		return 0, spared, nil
	}
	return len(ids), spared, n.DB.Commit(func(tx *audit.Tx) (err error) {
		tx.Record(audit.Record{Kind: audit.Config, Detail: "retention pruned " + strings.Join(ids, ", ")})
		for _, erase := range erases {
			err = errors.Join(err, erase(tx))
		}
		return err
	})
}

func surplus(tx *bolt.Tx, limit config.Retention, inUse map[string]bool, inFleet bool) (tops []record, spared bool, _ error) {
	left := endedTotals(tx)
	for tree, err := range endedTrees(tx, inUse, inFleet) {
		switch {
		case err != nil:
			return nil, false, err
		case len(tops) == pruneBatch, left.Tasks <= limit.Tasks && left.Space <= int64(limit.Size):
			return tops, false, nil
		case tree.unreported:
			return tops, false, nil // so that an outage does not have all later ones read at each commit
		case left.Tasks <= limit.Tasks && tree.beingFetched():
			return tops, true, nil
		}
		for _, r := range tree.tasks {
			left.Tasks, left.Space = left.Tasks-1, left.Space-r.Space
		}
		tops = append(tops, tree.top())
	}
	return tops, false, nil
}

// endedTree is a task with all below it. A child never goes alone: its parent, if rewound, would start it again and repeat its writes.
type endedTree struct {
	tasks      []record // the top is the last
	unreported bool     // the hub lacks some of it
}

func (t endedTree) top() record { return t.tasks[len(t.tasks)-1] }

func (t endedTree) beingFetched() bool { return time.Since(t.top().Ended).Abs() < fetchGrace }

// endedTrees yields the trees of which nothing is in use, in the order of their ends.
func endedTrees(tx *bolt.Tx, inUse map[string]bool, inFleet bool) iter.Seq2[endedTree, error] {
	return func(yield func(endedTree, error) bool) {
		cursor := endedTasks.In(tx).Cursor()
		for key, id := cursor.First(); key != nil; key, id = cursor.Next() {
			if inUse[string(id)] {
				continue
			}
			store.LimitMappedPages(tx)
			tasks, err := treeAt(tx, string(id))
			if err == nil && (tasks == nil || slices.ContainsFunc(tasks, func(r record) bool { return inUse[r.ID] })) {
				continue
			}
			unreported := inFleet && slices.ContainsFunc(tasks, func(r record) bool { return link.Unreported(tx, r.ID) })
			if !yield(endedTree{tasks, unreported}, err) {
				return
			}
		}
	}
}

// treeAt returns nil for a task that has one above it.
func treeAt(tx *bolt.Tx, id string) ([]record, error) {
	var top record
	if err := store.Tasks.Get(tx, id, &top); err != nil {
		return nil, fmt.Errorf("task %s: %w", id, err)
	}
	if slices.ContainsFunc(top.Ancestors, func(above string) bool { return store.Tasks.In(tx).Get([]byte(above)) != nil }) {
		return nil, nil
	}
	below, err := descendants(tx, &top)
	return append(below, top), err
}
