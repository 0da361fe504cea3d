package hub

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"iter"
	"math"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/view"
)

// Page returns some of one node's log or, with no node, of all records in the order of their arrival.
func (ls *Logs) Page(node string, q audit.Query) (view.Page[view.Record], error) {
	address := ""
	if node != "" {
		n, err := ls.nodes.Find(node)
		if err != nil {
			return view.Page[view.Record]{}, err
		}
		address = n.Address
	}
	page, before := view.Page[view.Record]{Items: []view.Record{}}, cmp.Or(q.Before, math.MaxUint64)
	err := ls.db.View(func(tx *bolt.Tx) error {
		search := q.Search(taskNames(tx, address, before))
		for first, batch := range batchesBefore(tx, address, before) {
			addMatches(&page, batch, first, before, q.Size(), search)
			if search.Spent() || len(page.Items) == q.Size() {
				page.Next = cmp.Or(page.Next, first)
				break
			}
		}
		return nil
	})
	if page.Next == 1 {
		page.Next = 0
	}
	return page, err
}

// batchesBefore yields one node's batches or all, newest first, each with the position of its first record.
func batchesBefore(tx *bolt.Tx, address string, before uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		cursor, prefix := batches.In(tx).Cursor(), []byte(nil)
		if address != "" {
			cursor, prefix = batchesOf.In(tx).Cursor(), []byte(address+"\n")
		}
		key, value := store.Below(cursor, slices.Concat(prefix, store.Key(before)))
		for ; key != nil && bytes.HasPrefix(key, prefix); key, value = cursor.Prev() {
			if address != "" {
				value = batches.In(tx).Get(value)
			}
			if !yield(binary.BigEndian.Uint64(key[len(prefix):]), value) {
				return
			}
		}
	}
}

func taskNames(tx *bolt.Tx, address string, before uint64) audit.Names {
	stored := func(id string) (string, bool) {
		for _, encoded := range withPrefix(tx, taskTable.rows(), keyOf(id, address)) {
			var r row[struct{ Name string }]
			found := decodes(encoded, &r) && r.Seq != 0 // a placeholder may lack the name
			return r.Value.Name, found
		}
		return "", false
	}
	log := func(visit func([]byte) bool) {
		for _, batch := range batchesBefore(tx, address, before) {
			_, lines, _ := bytes.Cut(batch, []byte("\n"))
			for line := range bytes.Lines(lines) {
				if !visit(line) {
					return
				}
			}
		}
	}
	return audit.Names{Stored: stored, Log: log}
}

// addMatches adds a batch's records from its last, and sets Next if the page has no room for them all.
func addMatches(page *view.Page[view.Record], batch []byte, first, before uint64, most int, search *audit.Search) {
	address, lines, _ := bytes.Cut(batch, []byte("\n"))
	if search.Skips(lines) {
		return
	}
	node := nameIn(string(address))
	for i, line := range slices.Backward(slices.Collect(bytes.Lines(lines))) {
		switch at := first + uint64(i); {
		case at >= before || !search.Matches(node, line):
		case len(page.Items) == most:
			page.Next = at + 1
			return
		default:
			r := view.Record{Node: node}
			if err := json.Unmarshal(line, &r.Record); err != nil {
				r.Record = audit.Record{Kind: "unreadable", Detail: err.Error()}
			}
			page.Items = append(page.Items, r)
		}
	}
}
