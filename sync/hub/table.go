package hub

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"path"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/view"
)

// database is hub.db, which all the parts share.
type database struct {
	*bolt.DB
	changed   notify.Signal // a node, a task, a proposal or a command has changed
	committed notify.Signal
}

// job stores one change. What must wait for the disk goes in tx.OnCommit.
// It fails only if the database does.
type job func(tx *bolt.Tx) error

func (db *database) commit(group ...job) error {
	defer db.committed.Raise()
	return db.Update(func(tx *bolt.Tx) error {
		for _, work := range group {
			if err := work(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// get reads one value in a transaction of its own. A missing one is the zero value.
func get[T any](db *database, bucket store.Bucket, key string) (value T) {
	_ = db.View(func(tx *bolt.Tx) error { return bucket.Get(tx, key, &value) })
	return value
}

// withPrefix yields the keys that start with prefix, less the prefix, and their values. The loop must not change the bucket.
func withPrefix(tx *bolt.Tx, bucket store.Bucket, prefix string) iter.Seq2[[]byte, []byte] {
	return func(yield func(rest, value []byte) bool) {
		cursor := bucket.In(tx).Cursor()
		for key, value := cursor.Seek([]byte(prefix)); key != nil && bytes.HasPrefix(key, []byte(prefix)); key, value = cursor.Next() {
			if !yield(key[len(prefix):], value) {
				return
			}
		}
	}
}

// tableName names three buckets: rows by key, and the keys of all rows and of the open ones by number.
type tableName string

func (t tableName) rows() store.Bucket  { return store.Bucket(t + "s") }
func (t tableName) order() store.Bucket { return store.Bucket(t + "-order") }
func (t tableName) open() store.Bucket  { return store.Bucket("open-" + t + "s") }

// table holds tasks, proposals or commands in the order that the hub first heard of them.
type table[T any] struct{ tableName }

type row[T any] struct {
	Number  uint64    `json:"number"`
	Key     string    `json:"key"`
	Seq     int64     `json:"seq"` // the size of the node's log when it was so
	Open    bool      `json:"open,omitempty"`
	Updated time.Time `json:"updated"`
	Value   T         `json:"value"`
	// Announced marks the state of which the latest event told.
	Announced string `json:"announced,omitempty"`
}

func keyOf(id, address string) string { return id + "/" + address }

func addressIn(key string) string {
	_, address, _ := strings.Cut(key, "/")
	return address
}

func nameIn(address string) string {
	name, _, _ := strings.Cut(address, "/")
	return name
}

// get returns a row whose Number is 0 if there is none.
func (t table[T]) get(tx *bolt.Tx, key string) (*row[T], error) {
	r := &row[T]{Key: key}
	return r, t.rows().GetIfPresent(tx, key, r)
}

// at returns the row that has a number.
func (t table[T]) at(tx *bolt.Tx, number []byte) (*row[T], error) {
	return t.get(tx, string(t.order().In(tx).Get(number)))
}

func (t table[T]) put(tx *bolt.Tx, r *row[T]) (err error) {
	r.Updated = time.Now().UTC()
	if r.Number == 0 {
		r.Number, err = t.order().In(tx).NextSequence()
		err = errors.Join(err, t.order().Index(tx, r.Number, r.Key, true))
	}
	return errors.Join(err, putCharged(tx, t.rows(), r.Key, r), t.open().Index(tx, r.Number, r.Key, r.Open))
}

// find takes a key, or the start of one. A node's enrolments report the same ids; of those, it returns the latest.
func (t table[T]) find(db *database, prefix string) (found row[T], err error) {
	err = db.View(func(tx *bolt.Tx) error {
		if prefix == "" {
			return nil
		}
		for rest := range withPrefix(tx, t.rows(), prefix) {
			r, err := t.get(tx, prefix+string(rest))
			switch {
			case err != nil:
				return err
			case found.Number != 0 && path.Dir(found.Key) != path.Dir(r.Key): // another id, or another node's name
				return fmt.Errorf("%s %s: more than one id starts with %[2]q: give more of it", t.tableName, text.Clip(prefix, 100))
			case r.Number > found.Number:
				found = *r
			}
		}
		return nil
	})
	if err != nil || found.Number == 0 {
		return row[T]{}, cmp.Or(err, fmt.Errorf("%s %s: %w", t.tableName, text.Clip(prefix, 100), store.ErrNotFound))
	}
	return found, nil
}

// Filter picks a page of tasks, proposals or commands.
type Filter struct {
	Node   string // a name or an address
	All    bool   // also those that have ended
	Before uint64 // the Next of the page before
	Limit  int    // 0 is 100
}

const (
	maxPage = 1000
	maxScan = 250_000
)

// list shows the rows that show accepts.
func list[T, Shown any](db *database, t table[T], f Filter, show func(*bolt.Tx, *row[T]) (Shown, bool)) (view.Page[Shown], error) {
	page, index, limit := view.Page[Shown]{Items: []Shown{}}, t.open(), min(cmp.Or(max(f.Limit, 0), 100), maxPage)
	if f.All {
		index = t.order()
	}
	err := db.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		number, key := store.Below(cursor, store.Key(cmp.Or(f.Before, math.MaxUint64)))
		for scanned := 0; number != nil; number, key = cursor.Prev() {
			scanned++
			if scanned > maxScan || len(page.Items) == limit {
				page.Next = binary.BigEndian.Uint64(number) + 1
				break
			}
			if address := addressIn(string(key)); f.Node != "" && f.Node != address && f.Node != nameIn(address) {
				continue
			}
			r, err := t.get(tx, string(key))
			if err != nil {
				return err
			}
			if shown, ok := show(tx, r); ok {
				page.Items = append(page.Items, shown)
			}
		}
		return nil
	})
	return page, err
}

// closeAll ends a node's open rows. put stores each.
func (t table[T]) closeAll(tx *bolt.Tx, address string, put func(*row[T]) error) error {
	var keys []string
	err := t.open().In(tx).ForEach(func(_, key []byte) error {
		if bytes.HasSuffix(key, []byte("/"+address)) {
			keys = append(keys, string(key))
		}
		return nil
	})
	for _, key := range keys {
		r, getErr := t.get(tx, key)
		r.Open = false
		err = errors.Join(err, getErr, put(r))
	}
	return err
}

// dropOld removes some rows that ended before a time, and returns them.
func (t table[T]) dropOld(tx *bolt.Tx, before time.Time) (old []*row[T], err error) {
	cursor := t.order().In(tx).Cursor()
	for number, key := cursor.First(); number != nil && len(old) < maxPage; number, key = cursor.Next() {
		r, err := t.get(tx, string(key))
		if err != nil {
			return nil, err
		}
		if !r.Open && r.Updated.Before(before) {
			old = append(old, r)
		} else if !r.Open && r.Updated.After(before.Add(time.Since(before)/2)) {
			break // those behind it are younger, or go on a later pass
		}
	}
	for _, r := range old {
		err = errors.Join(err, setCharged(tx, t.rows(), []byte(r.Key), nil), t.order().Index(tx, r.Number, "", false))
	}
	return old, err
}

// dropPrefix removes the keys that start with prefix.
func dropPrefix(tx *bolt.Tx, bucket store.Bucket, prefix string) error {
	cursor := bucket.In(tx).Cursor()
	for key, _ := cursor.Seek([]byte(prefix)); bytes.HasPrefix(key, []byte(prefix)); key, _ = cursor.Seek([]byte(prefix)) {
		if err := cursor.Delete(); err != nil {
			return err
		}
	}
	return nil
}

// numbered is a key that sorts by number within its prefix.
func numbered(prefix string, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(prefix+"\n"), number)
}
