package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

// Viewer says which owners' tasks a caller may see.
type Viewer func(ownerUID uint32) bool

// Find returns a task by its id, the start of that, or the name of the latest, and its owner.
func (n *Node) Find(name string, sees Viewer) (api.Task, uint32, error) {
	var id string
	err := n.DB.View(func(tx *bolt.Tx) (err error) {
		store.LimitMappedPages(tx)
		id, err = store.Tasks.Complete(tx, name)
		return err
	})
	// A name wins over the start of an id: "db" must not mean task db41f7.
	if id != name {
		named, namedErr := n.latestNamed(name, sees)
		id, err = cmp.Or(named, id), errors.Join(err, namedErr)
	}
	if id != "" {
		if j, err := n.job(id); err != nil {
			return api.Task{}, 0, err
		} else if r := n.snapshot(j); sees(r.OwnerUID) {
			return r.Task, r.OwnerUID, nil
		}
		err = store.ErrNotFound
	}
	return api.Task{}, 0, fmt.Errorf("task %s: %w (see hutch ps --all)", name, err)
}

// each visits the tasks of an index, newest first, until visit returns false.
func (n *Node) each(index store.Bucket, visit func(*record) bool) error {
	return n.DB.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		for key, id := cursor.Last(); key != nil; key, id = cursor.Prev() {
			store.LimitMappedPages(tx)
			var r record
			if err := store.Tasks.Get(tx, string(id), &r); err != nil || !visit(&r) {
				return err
			}
		}
		return nil
	})
}

// latestNamed returns the id of the latest task of a name that the caller may see, or "".
func (n *Node) latestNamed(name string, sees Viewer) (found string, err error) {
	err = n.DB.View(func(tx *bolt.Tx) error {
		cursor, prefix := tasksByName.In(tx).Cursor(), groupPrefix(name)
		for key, id := store.Below(cursor, groupKey(name, math.MaxUint64)); bytes.HasPrefix(key, prefix); key, id = cursor.Prev() {
			var r record
			if err := store.Tasks.Get(tx, string(id), &r); err != nil {
				return err
			}
			if r.Name == name && sees(r.OwnerUID) {
				found = r.ID
				break
			}
		}
		return nil
	})
	return found, err
}

// ProposalsUnder lists the proposals of a task and of those below it, oldest first, without their previews.
func (n *Node) ProposalsUnder(id string) ([]api.Proposal, error) {
	entries, err := n.Proposals.OfTask(id)
	below, belowErr := n.descendants(id)
	for _, r := range below {
		more, moreErr := n.Proposals.OfTask(r.ID)
		entries, err = append(entries, more...), errors.Join(err, moreErr)
	}
	slices.SortFunc(entries, func(a, b *approval.Entry) int { return cmp.Compare(a.Number, b.Number) })
	proposals := []api.Proposal{}
	for _, e := range entries {
		proposals = append(proposals, e.Proposal)
	}
	return proposals, errors.Join(err, belowErr)
}

// List returns the live tasks, and up to ended of the others, newest first.
func (n *Node) List(sees Viewer, ended int) ([]api.Task, error) {
	var records []record
	n.mu.Lock()
	live := maps.Clone(n.live)
	for _, j := range live {
		if j.Number > 0 { // a scheduled run is stored a moment after it is queued
			records = append(records, j.clone())
		}
	}
	n.mu.Unlock()
	err := n.each(store.TaskOrder, func(r *record) bool {
		if ended > 0 && live[r.ID] == nil && sees(r.OwnerUID) {
			records, ended = append(records, *r), ended-1
		}
		return ended > 0
	})
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(b.Number, a.Number) })
	tasks := []api.Task{}
	for _, r := range records {
		if sees(r.OwnerUID) {
			tasks = append(tasks, r.Task)
		}
	}
	return tasks, err
}
