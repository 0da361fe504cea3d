// Package eventlog keeps events in order, in the database of a hub or a node. An event is added in the transaction that stores its cause.
//
// A cursor is an event's number and a random tag. So a cursor from another history, as after a restore, is never taken for one of this log's.
// The tag's first half names the history: it stays the same from one event to the next, until there is a marker of a gap.
package eventlog

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
)

// Bucket has the events, by number and tag.
const Bucket store.Bucket = "events"

// Start is the cursor before the first event that a log ever had.
const Start = "0"

const (
	stateKey = "events"
	tagSize  = 6
)

// state is kept in store.Meta.
type state struct {
	Dropped string `json:"dropped,omitempty"` // the cursor of the last event that was removed
	Bytes   int64  `json:"bytes"`
}

func stateOf(tx *bolt.Tx) (s state) {
	_ = store.Meta.Get(tx, stateKey, &s) // absent until the first event
	s.Dropped = cmp.Or(s.Dropped, Start)
	return s
}

// ErrBadCursor marks text that is no cursor of any log.
var ErrBadCursor = errors.New("is not a cursor (give the field cursor of an event)")

func keyOf(cursor string) ([]byte, error) {
	if cursor == Start {
		return store.Key(0), nil
	}
	digits, hexTag, _ := strings.Cut(cursor, "-")
	number, numberErr := strconv.ParseUint(digits, 10, 63)
	tag, tagErr := hex.DecodeString(hexTag)
	if numberErr != nil || tagErr != nil || len(tag) != tagSize {
		return nil, fmt.Errorf("%q %w", text.Clip(cursor, 64), ErrBadCursor)
	}
	return append(store.Key(number), tag...), nil
}

func cursorOf(key []byte) string { return fmt.Sprintf("%d-%x", binary.BigEndian.Uint64(key), key[8:]) }

// historyOf is empty for Start, which is in every history.
func historyOf(cursor string) string {
	if key, _ := keyOf(cursor); len(key) > 8 {
		return string(key[8 : 8+tagSize/2])
	}
	return ""
}

// Number is how many events there have been up to a cursor.
func Number(cursor string) uint64 {
	key, err := keyOf(cursor)
	if err != nil {
		return 0
	}
	return binary.BigEndian.Uint64(key)
}

// Oldest is the cursor before the oldest event that the log still has.
func Oldest(tx *bolt.Tx) string { return stateOf(tx).Dropped }

// End is the cursor after which only later events will come.
func End(tx *bolt.Tx) string {
	if key, _ := Bucket.In(tx).Cursor().Last(); key != nil {
		return cursorOf(key)
	}
	return Oldest(tx)
}

// Bytes is the size of the events that the log has.
func Bytes(tx *bolt.Tx) int64 { return stateOf(tx).Bytes }

// Add gives an event its cursor and time, and returns its size as it is stored.
func Add(tx *bolt.Tx, e api.NodeEvent) (size int64, _ error) {
	s, end := stateOf(tx), End(tx)
	tag := make([]byte, tagSize)
	_, _ = rand.Read(tag)
	if e.Kind != api.EventGap {
		copy(tag, historyOf(end))
	}
	key := append(store.Key(Number(end)+1), tag...)
	e.Cursor, e.Time = cursorOf(key), time.Now().UTC()
	encoded, err := json.Marshal(e)
	if err != nil {
		return 0, err
	}
	s.Bytes += int64(len(encoded))
	Bucket.In(tx).FillPercent = 1 // only ever appended to
	return int64(len(encoded)), errors.Join(Bucket.In(tx).Put(key, encoded), store.Meta.Put(tx, stateKey, s))
}

// DropOldest removes events for as long as goes accepts the oldest. An event that cannot be read has only its cursor.
func DropOldest(tx *bolt.Tx, goes func(e api.NodeEvent, size int64) bool) error {
	before := stateOf(tx)
	s, rows := before, Bucket.In(tx).Cursor()
	for key, encoded := rows.First(); key != nil; key, encoded = rows.First() {
		var e api.NodeEvent
		_ = json.Unmarshal(encoded, &e)
		e.Cursor = cursorOf(key)
		if !goes(e, int64(len(encoded))) {
			break
		}
		s.Dropped, s.Bytes = e.Cursor, max(s.Bytes-int64(len(encoded)), 0)
		if err := rows.Delete(); err != nil {
			return err
		}
	}
	if s == before {
		return nil
	}
	return store.Meta.Put(tx, stateKey, s)
}

// GapError says that the log cannot go on from a cursor without leaving events out.
type GapError struct {
	Why    string
	Resume string // the cursor that loses least
	// Removed says that the cursor is this log's, and that only the oldest events, up to Resume, are gone.
	Removed bool
}

func (e *GapError) Error() string { return e.Why }

func check(tx *bolt.Tx, cursor string, key []byte) error {
	s := stateOf(tx)
	switch number := Number(cursor); {
	case cursor == s.Dropped, Bucket.In(tx).Get(key) != nil:
		return nil
	case number < Number(s.Dropped) && (cursor == Start || historyOf(cursor) == historyOf(s.Dropped)):
		return &GapError{fmt.Sprintf("events after %s have been removed, %d in all", cursor, Number(s.Dropped)-number), s.Dropped, true}
	}
	why := fmt.Sprintf("the cursor %s is from before a restore or a rebuild, or from another log, so events may be missing", cursor)
	return &GapError{why, cmp.Or(partingOf(tx, cursor), s.Dropped), false}
}

// partingOf returns the last event that the log shares with a lost cursor's history, if a marker of a gap shows where that is.
func partingOf(tx *bolt.Tx, lost string) string {
	rows, history, shared := Bucket.In(tx).Cursor(), historyOf(lost), ""
	for key, _ := rows.First(); key != nil; key, _ = rows.Next() {
		if cursor := cursorOf(key); historyOf(cursor) != history {
			if shared != "" {
				return shared
			}
		} else if shared = cursor; Number(cursor) >= Number(lost) {
			break
		}
	}
	return ""
}

// Read returns some of the events after a cursor, oldest first, or none at the log's end.
func Read(tx *bolt.Tx, after string) (events []api.NodeEvent, _ error) {
	const mostBytes = 128 << 10
	from, err := keyOf(after)
	if err == nil {
		err = check(tx, after, from)
	}
	if err != nil {
		return nil, err
	}
	rows, size := Bucket.In(tx).Cursor(), 0
	key, encoded := rows.Seek(from)
	if bytes.Equal(key, from) {
		key, encoded = rows.Next()
	}
	for ; key != nil && size < mostBytes; key, encoded = rows.Next() {
		var e api.NodeEvent
		if json.Unmarshal(encoded, &e) != nil {
			e = lostToDamage(cursorOf(key))
		}
		if Number(e.Cursor) != Number(after)+1 { // a repair of the database has left a hole
			events = append(events, lostToDamage(after))
		}
		events, after, size = append(events, e), e.Cursor, size+len(encoded)
	}
	return events, nil
}

func lostToDamage(cursor string) api.NodeEvent {
	return api.NodeEvent{Cursor: cursor, Time: time.Now().UTC(), Kind: api.EventGap, Reason: "events were lost to damage on the disk"}
}

// Log is a database that has events, for those who pass them on.
type Log struct {
	View, Update func(func(*bolt.Tx) error) error
	// Changed is closed after the next commit.
	Changed func() <-chan struct{}
	// Local marks a node's own. It has only api.LocalEventKinds, and keeps an event only until the webhooks have had it.
	Local bool
}
