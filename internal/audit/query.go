package audit

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// Query picks the records that fit every field that is set.
type Query struct {
	// Task is an id, at least four digits of its start, or a name, which stands for every task that has it.
	Task          string
	Kind, Verdict string
	// Text has words that must each be in the record as people see it, or in its task's name. Case does not matter.
	// It also finds a piece of the record's JSON, if that has a quotation mark.
	Text   string
	Since  time.Time // by the clock that dated the record
	Writes bool      // the record is about a write
	Denied bool      // it is a refusal or a denial
	// Before is the Next of the page before. With 0 it starts at the newest.
	Before uint64
	Limit  int // 0 is 100
}

// MaxScan is how many records one page looks at, so that a rare filter holds nothing up. It is fewer if many need a close look.
const MaxScan = 250_000

// Size is how many records a page may have.
func (q Query) Size() int { return min(cmp.Or(max(q.Limit, 0), 100), 1000) }

// Check refuses a query that would make each record costly to look at.
func (q Query) Check() error {
	const maxText, maxWords = 4096, 64
	if len(q.Text)+len(q.Task) > maxText || len(strings.Fields(q.Text)) > maxWords {
		return fmt.Errorf("a search can have %d words and %d bytes (search for a part of it)", maxWords, maxText)
	}
	return nil
}

// ParseSince reads an age such as 2h, or a date with or without a time. One without a zone is in now's. No text is no time.
func ParseSince(given string, now time.Time) (time.Time, error) {
	if given = strings.TrimSpace(given); given == "" {
		return time.Time{}, nil
	}
	if age, err := units.ParseDuration(given); err == nil {
		return now.Add(-time.Duration(age)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if since, err := time.ParseInLocation(layout, strings.Replace(given, " ", "T", 1), now.Location()); err == nil {
			return since, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is neither an age nor a date (write 2h, 7d, 2026-05-01 or 2026-05-01T14:30)", text.Clip(given, 40))
}

// Page is some records, newest first. It may be short, or empty, and still have a Next.
type Page struct {
	Records []Record `json:"records"`
	Next    uint64   `json:"next,omitempty"` // 0 at the log's start
}

// Query returns a page of the records that are on disk.
func (l *DB) Query(q Query) (Page, error) {
	page := Page{Records: []Record{}}
	err := l.View(func(tx *bolt.Tx) error {
		each := func(visit func(seq uint64, leaf []byte) bool) {
			cursor := store.Records.In(tx).Cursor()
			key, leaf := store.Below(cursor, store.Key(cmp.Or(q.Before, math.MaxUint64)))
			for key != nil && visit(binary.BigEndian.Uint64(key), leaf) {
				key, leaf = cursor.Prev()
			}
		}
		search := q.Search(Names{
			Stored: func(id string) (string, bool) {
				var task struct{ Name string }
				err := store.Tasks.Get(tx, id, &task)
				return task.Name, err == nil
			},
			Log: func(visit func([]byte) bool) { each(func(_ uint64, leaf []byte) bool { return visit(leaf) }) },
		})
		var err error
		each(func(seq uint64, leaf []byte) bool {
			if search.Spent() || len(page.Records) == q.Size() {
				page.Next = seq + 1
				return false
			}
			if !search.Matches("", leaf) {
				return true
			}
			var r Record
			err = json.Unmarshal(leaf, &r)
			page.Records = append(page.Records, r)
			return err == nil && (r.Task != q.Task || !r.Begins())
		})
		return err
	})
	return page, err
}
