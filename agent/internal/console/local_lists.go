package console

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// pageOf loads a page of an index of ids by number, newest first.
func pageOf[Item any](log *audit.DB, index store.Bucket, after string, load func(id string) (Item, error)) (Page[Item], error) {
	page := Page[Item]{Items: []Item{}}
	before, err := position(after)
	if err != nil {
		return page, err
	}
	var ids []string
	if err := log.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		for key, row := store.Below(cursor, store.Key(cmp.Or(before, math.MaxUint64))); key != nil; key, row = cursor.Prev() {
			if len(ids) == pageSize {
				page.Next = next(binary.BigEndian.Uint64(key) + 1)
				break
			}
			id, _, _ := bytes.Cut(row, []byte("/"))
			ids = append(ids, string(id))
		}
		return nil
	}); err != nil {
		return page, err
	}
	for _, id := range ids {
		if item, err := load(id); err == nil {
			page.Items = append(page.Items, item)
		} else if !errors.Is(err, store.ErrNotFound) { // else it was pruned meanwhile
			return page, err
		}
	}
	return page, nil
}

func (l *local) Tasks(f Filter) (Page[api.Task], error) {
	index := store.LiveTasks
	if f.All {
		index = store.TaskOrder
	}
	return pageOf(l.node.DB, index, f.After, l.find)
}

func (l *local) Proposals(f Filter) (Page[api.Proposal], error) {
	if f.Task != "" {
		return l.proposalsOf(f.Task)
	}
	index := store.OpenProposals
	if f.All {
		index = store.ProposalOrder
	}
	return pageOf(l.node.DB, index, f.After, func(id string) (api.Proposal, error) {
		vouched, err := l.Proposal(Ref{ID: id})
		vouched.Proposal.Preview = ""
		return vouched.Proposal, err
	})
}

// proposalsOf has a task's latest alone.
func (l *local) proposalsOf(task string) (page Page[api.Proposal], err error) {
	entries, err := l.node.Proposals.OfTask(task)
	for _, e := range slices.Backward(entries) {
		if len(page.Items) == pageSize {
			page.Next = next(e.Number + 1)
			break
		}
		page.Items = append(page.Items, e.Proposal)
	}
	return page, err
}

func (l *local) Audit(_ string, q audit.Query) (Page[Record], error) {
	name := l.Place().Name
	found, err := l.node.DB.Query(q)
	page := Page[Record]{Items: []Record{}, Next: next(found.Next)}
	for _, r := range found.Records {
		page.Items = append(page.Items, Record{name, r})
	}
	return page, err
}
