package link

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"sort"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/report"
)

// outbox names what has changed since the hub last had it: urgency and id, to the
// change's number. The thing itself is read when it is sent, so only its latest state travels.
var outbox = store.DeclareBinary("outbox")

// byUrgency gives the first byte of a key. The keys are stored, so add only at the end.
var byUrgency = []report.Kind{
	report.KindAnswer, report.KindProposal, report.KindTask, report.KindSchedules, report.KindAudit,
	report.KindLog, report.KindBody, report.KindOutputs,
}

type entry struct {
	key    string
	change uint64 // 0 for one that is not stored
}

func keyOf(kind report.Kind, id string) string {
	return string(rune('a'+slices.Index(byUrgency, kind))) + id
}

func (e entry) kind() report.Kind { return byUrgency[e.key[0]-'a'] }
func (e entry) id() string        { return e.key[1:] }

func post(tx *bolt.Tx, id string, kinds ...report.Kind) error {
	change, err := outbox.In(tx).NextSequence()
	for _, kind := range kinds {
		err = errors.Join(err, outbox.In(tx).Put([]byte(keyOf(kind, id)), store.Key(change)))
	}
	return err
}

// postChanges puts what a record has changed in the outbox, and reports whether someone waits for that.
func postChanges(tx *bolt.Tx, r audit.Record) (urgent bool, err error) {
	switch {
	case r.Proposal != "" && r.Kind == audit.Request:
		return true, post(tx, r.Proposal, report.KindProposal, report.KindBody)
	case r.Proposal != "":
		return true, post(tx, r.Proposal, report.KindProposal)
	case r.Kind == audit.Task:
		return inbox.In(tx).Get([]byte(r.Task)) != nil, post(tx, r.Task, report.KindTask, report.KindLog, report.KindOutputs)
	case r.Kind == audit.Gap && r.Task != "":
		return false, post(tx, r.Task, report.KindTask)
	case r.Kind == audit.Schedule:
		return false, post(tx, "", report.KindSchedules)
	}
	return false, nil
}

// joinCommit is part of every commit, so a change and its entry are on disk together.
func (l *Link) joinCommit(tx *bolt.Tx, records []audit.Record) (err error) {
	done := l.snapshotDone()
	for key, change := range done {
		if bytes.Equal(outbox.In(tx).Get([]byte(key)), store.Key(change)) {
			err = errors.Join(err, outbox.In(tx).Delete([]byte(key)))
		}
	}
	anyUrgent := false
	for _, r := range records {
		urgent, feedErr := postChanges(tx, r)
		anyUrgent, err = anyUrgent || urgent, errors.Join(err, feedErr)
	}
	tx.OnCommit(func() {
		l.mu.Lock()
		for key, change := range done {
			if l.done[key] == change {
				delete(l.done, key)
			}
		}
		l.mu.Unlock()
		if anyUrgent {
			l.markUrgent()
		}
	})
	l.mu.Lock()
	stored := l.state
	stored.Time, stored.Fed = l.hubTime(), audit.Size(tx)+int64(len(records))
	l.mu.Unlock()
	return errors.Join(err, store.Meta.Put(tx, stateKey, stored))
}

func (l *Link) markUrgent() {
	l.mu.Lock()
	l.urgent = true
	l.mu.Unlock()
	l.becameUrgent.Raise()
}

// catchUp feeds the outbox with what was recorded while the link was not open, and then takes part in each commit.
func (l *Link) catchUp() error {
	const step = 4096
	for last := false; !last; {
		if err := l.log.Commit(func(tx *audit.Tx) error {
			cursor := store.Records.In(tx.Tx).Cursor()
			key, leaf := cursor.Seek(store.Key(uint64(l.state.Fed + 1)))
			for n := 0; key != nil && n < step; n++ {
				var r audit.Record
				if err := json.Unmarshal(leaf, &r); err != nil {
					return err
				}
				if _, err := postChanges(tx.Tx, r); err != nil {
					return err
				}
				l.state.Fed = int64(r.Seq)
				key, leaf = cursor.Next()
			}
			last = key == nil
			if last {
				tx.InEveryCommit(l.joinCommit)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// unsent returns the most urgent entries that the hub has room for, and the size of the log as they were read.
func (l *Link) unsent(most int) (entries []entry, size int64) {
	// Each answer is offered once even so, since the hub always takes those to its own commands, and sends no other before.
	done, kinds := l.snapshotDone(), slices.DeleteFunc(slices.Clone(byUrgency), func(k report.Kind) bool { return k != report.KindAnswer && l.isFull(k) })
	l.mu.Lock()
	for key, change := range l.declined {
		done[key] = max(done[key], change)
	}
	l.mu.Unlock()
	_ = l.log.View(func(tx *bolt.Tx) error {
		size = audit.Size(tx)
		cursor := outbox.In(tx).Cursor()
		for _, kind := range kinds { // a kind that a later version posted is left for it
			if kind == report.KindTask && most > 1 {
				entries = append(entries, oldestTasks(cursor, done, most-len(entries))...)
				continue
			}
			prefix := []byte(keyOf(kind, ""))
			for key, value := cursor.Seek(prefix); bytes.HasPrefix(key, prefix) && len(entries) < most; key, value = cursor.Next() {
				if e := (entry{string(key), binary.BigEndian.Uint64(value)}); done[e.key] != e.change {
					entries = append(entries, e)
				}
			}
		}
		return nil
	})
	return entries, size
}

// oldestTasks returns those that changed first, so that after an outage the hub hears of the runs in the order of their ends.
func oldestTasks(cursor *bolt.Cursor, done map[string]uint64, most int) (oldest []entry) {
	prefix := []byte(keyOf(report.KindTask, ""))
	for key, value := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		change := binary.BigEndian.Uint64(value)
		at := sort.Search(len(oldest), func(i int) bool { return oldest[i].change > change })
		if at < most && done[string(key)] != change {
			oldest = slices.Insert(oldest[:min(len(oldest), most-1)], at, entry{string(key), change})
		}
	}
	return oldest
}

// inSendingOrder sorts by urgency and then by change, and keeps the first of each key.
func inSendingOrder(entries []entry) []entry {
	slices.SortStableFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	entries = slices.CompactFunc(entries, func(a, b entry) bool { return a.key == b.key })
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.key[0], b.key[0]), cmp.Compare(a.change, b.change)) })
	return entries
}

// finish notes that the hub needs no more of an entry.
func (l *Link) finish(e entry) {
	if e.change != 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.done[e.key] = e.change
	}
}

// flushDone makes an empty commit, which removes the finished entries, once there are many of them.
func (l *Link) flushDone() {
	const mostDone = 256
	if len(l.snapshotDone()) >= mostDone {
		_ = l.log.Append() // the log reports its own failures
	}
}
