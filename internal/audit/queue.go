package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/hutch/hutch/internal/notify"
)

const (
	groupDelay = 200 * time.Millisecond // leaves time to be on disk within 250 ms
	// replyWait is how long a commit passes over a read that is under way, so that most reads take one record and not two.
	replyWait  = 150 * time.Millisecond
	maxPending = 4096
)

// queued is a record that waits for its commit. It is under DB.mu.
type queued struct {
	Record
	since    time.Time
	position int64   // in the journal; negative if it is not there
	open     bool    // it is a read that has no outcome yet
	taken    bool    // a commit has copied it, so it cannot change any more
	request  *queued // of a reply
}

// Admit must be called before an action whose record will be queued. It blocks while
// commits are behind, and fails while commits fail or the log has no room.
func (l *DB) Admit(ctx context.Context) error {
	for {
		next := l.committed.Next()
		l.mu.Lock()
		behind, failure, full := l.behind(), l.failure, l.noRoom != nil
		l.mu.Unlock()
		if failure != nil {
			return l.retry()
		}
		if full {
			if err := l.checkRoom(); err != nil {
				return err
			}
		}
		if !behind {
			return nil
		}
		if err := notify.Wait(ctx, next); err != nil {
			return err
		}
	}
}

// retry finds out whether the disk has recovered.
func (l *DB) retry() error {
	if err := l.Append(); err != nil {
		return err
	}
	return l.Err()
}

// behind needs l.mu.
func (l *DB) behind() bool {
	oldest := l.oldestPosition()
	return len(l.pending) >= maxPending || oldest >= 0 && l.journal.next-oldest > journalSize/2
}

// oldestPosition is that of the first line that the journal must keep, or -1. It needs l.mu.
func (l *DB) oldestPosition() int64 {
	for _, q := range l.pending {
		if q.position >= 0 {
			return q.position
		}
	}
	return -1
}

// Queue adds the record of something that has happened to the next group.
func (l *DB) Queue(r Record) { l.queue(&queued{Record: l.stamp(r)}) }

func (l *DB) queue(q *queued) {
	encoded, _ := encode(q.Record) // it always encodes
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writeAhead(q, encoded) != nil {
		q.position = -1 // it is too late to refuse, so it waits in memory alone
	}
	l.enqueue(q)
}

// writeAhead needs l.mu.
func (l *DB) writeAhead(q *queued, encoded []byte) (err error) {
	q.position, err = l.journal.append(encoded, l.oldestPosition())
	return err
}

// enqueue needs l.mu.
func (l *DB) enqueue(q *queued) {
	q.since = time.Now()
	l.pending = append(l.pending, q)
	if l.timer == nil {
		l.timer = time.AfterFunc(groupDelay, l.commitGroup)
	}
}

// due reports whether the next commit takes the record.
func (q *queued) due() bool { return !q.open || q.taken || time.Since(q.since) >= replyWait }

// group is what one commit takes from the queue.
type group struct {
	entries []*queued
	records []Record
	mark    journalMark
}

// takeGroup needs l.mu. The entries stay pending until their commit has succeeded.
func (l *DB) takeGroup() group {
	g := group{mark: journalMark{Before: l.journal.next}}
	for _, q := range l.pending {
		if !q.due() {
			g.mark.Except = append(g.mark.Except, q.position)
			continue
		}
		q.taken = true
		g.entries, g.records = append(g.entries, q), append(g.records, q.Record)
	}
	return g
}

// number notes the seq that each record gets in a log of a size, and ties each reply to its request. It needs l.mu.
func (g group) number(size int64) {
	for i, q := range g.entries {
		q.Seq = uint64(size) + uint64(i) + 1
		if q.request != nil {
			g.records[i].Request = q.request.Seq
		}
	}
}

// dropTaken needs l.mu.
func (l *DB) dropTaken() {
	l.pending = slices.Clone(slices.DeleteFunc(l.pending, func(q *queued) bool { return q.taken }))
}

func (l *DB) commitGroup() {
	err := l.Flush()
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case len(l.pending) == 0 || errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		l.timer = nil
	case err != nil:
		l.timer.Reset(groupDelay)
	default:
		l.timer.Reset(groupDelay - time.Since(l.pending[0].since))
	}
}

// Flush commits what is queued, if anything is.
func (l *DB) Flush() error {
	l.mu.Lock()
	idle := !slices.ContainsFunc(l.pending, (*queued).due)
	l.mu.Unlock()
	if idle {
		return nil
	}
	return l.Append()
}
