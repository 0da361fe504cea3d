package nodeconsole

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
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

// pageOf loads a page of an index of ids by number, newest first.
func pageOf[Item any](log *audit.DB, index store.Bucket, after string, load func(id string) (Item, error)) (console.Page[Item], error) {
	page := console.Page[Item]{Items: []Item{}}
	before, err := console.ParsePosition(after)
	if err != nil {
		return page, err
	}
	var ids []string
	if err := log.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		for key, row := store.Below(cursor, store.Key(cmp.Or(before, math.MaxUint64))); key != nil; key, row = cursor.Prev() {
			if len(ids) == console.PageSize {
				page.Next = console.FormatPosition(binary.BigEndian.Uint64(key) + 1)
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

func (b *backend) Tasks(f console.Filter) (console.Page[api.Task], error) {
	index := store.LiveTasks
	if f.All {
		index = store.TaskOrder
	}
	return pageOf(b.parts.DB, index, f.After, b.find)
}

func (b *backend) Proposals(f console.Filter) (console.Page[api.Proposal], error) {
	if f.Task != "" {
		return b.proposalsOf(f.Task)
	}
	index := store.OpenProposals
	if f.All {
		index = store.ProposalOrder
	}
	return pageOf(b.parts.DB, index, f.After, func(id string) (api.Proposal, error) {
		signed, err := b.Proposal(console.Ref{ID: id})
		signed.Proposal.Preview = text.Clip(signed.Proposal.Preview, console.GistSource)
		return signed.Proposal, err
	})
}

// proposalsOf returns one page, of a task's latest proposals.
func (b *backend) proposalsOf(task string) (page console.Page[api.Proposal], err error) {
	entries, err := b.parts.Proposals.OfTask(task)
	for _, e := range slices.Backward(entries) {
		if len(page.Items) == console.PageSize {
			page.Next = console.FormatPosition(e.Number + 1)
			break
		}
		page.Items = append(page.Items, e.Proposal)
	}
	return page, err
}

func (b *backend) Audit(_ string, q audit.Query) (console.Page[console.Record], error) {
	name := b.Place().Name
	found, err := b.parts.DB.Query(q)
	page := console.Page[console.Record]{Items: []console.Record{}, Next: console.FormatPosition(found.Next)}
	for _, r := range found.Records {
		page.Items = append(page.Items, console.Record{Node: name, Record: r})
	}
	return page, err
}
