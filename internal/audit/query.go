package audit

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

// Query picks records. An empty field matches all.
type Query struct {
	Task, Kind, Verdict string
	Text                string // anywhere in the record's JSON
	// Before is the Next of the page before. With 0 it starts at the newest.
	Before uint64
	Limit  int // 0 is 100
}

// MaxScan is how many records one page looks at, so that a rare filter holds nothing up.
const MaxScan = 250_000

// Size is how many records a page may have.
func (q Query) Size() int { return min(cmp.Or(max(q.Limit, 0), 100), 1000) }

// Matcher returns a test for a record's JSON. Given several records at once, it is true whenever one of them matches.
func (q Query) Matcher() func(leaf []byte) bool {
	needles := [][]byte{[]byte(q.Text)}
	for key, value := range map[string]string{"task": q.Task, "kind": q.Kind, "verdict": q.Verdict} {
		if value != "" {
			needles = append(needles, fmt.Appendf(nil, `"%s":%q`, key, value)) // within a value, its quotes would be escaped
		}
	}
	return func(leaf []byte) bool {
		for _, needle := range needles {
			if !bytes.Contains(leaf, needle) {
				return false
			}
		}
		return true
	}
}

// Page is some records, newest first. It may be short, or empty, and still have a Next.
type Page struct {
	Records []Record `json:"records"`
	Next    uint64   `json:"next,omitempty"` // 0 at the log's start
}

// Query returns a page of the records that are on disk.
func (l *DB) Query(q Query) (Page, error) {
	page, matches := Page{Records: []Record{}}, q.Matcher()
	err := l.View(func(tx *bolt.Tx) error {
		cursor := store.Records.In(tx).Cursor()
		key, leaf := store.Below(cursor, store.Key(cmp.Or(q.Before, math.MaxUint64)))
		for scanned := 0; key != nil; key, leaf = cursor.Prev() {
			scanned++
			if scanned > MaxScan || len(page.Records) == q.Size() {
				page.Next = binary.BigEndian.Uint64(key) + 1
				break
			}
			if matches(leaf) {
				var r Record
				if err := json.Unmarshal(leaf, &r); err != nil {
					return err
				}
				page.Records = append(page.Records, r)
				if q.Task != "" && r.Begins() {
					break
				}
			}
		}
		return nil
	})
	return page, err
}
