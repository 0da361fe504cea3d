package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/hutch/hutch/internal/notify"
)

// OpenRead is a request that has a record, and may leave the node.
type OpenRead struct {
	log    *DB
	entry  *queued
	strict bool
}

// Begin records a request before it is sent. A nil error means that the record outlasts a crash of the node,
// and with strict a power cut too. Only a task's first read under a grant waits for the disk.
func (l *DB) Begin(ctx context.Context, r Record, strict bool) (*OpenRead, error) {
	read := &OpenRead{l, &queued{Record: l.stamp(r), open: !strict}, strict}
	use := useOf(read.entry.Record)
	known, err := l.enqueueRead(ctx, read.entry, use)
	if err != nil {
		return nil, err
	}
	switch {
	case strict:
		err = l.Append()
	case !known:
		err = l.syncUse(use)
	}
	if err != nil {
		r.Detail = "not sent: " + err.Error()
		read.Finish(r)
		return nil, err
	}
	return read, nil
}

// enqueueRead waits for room in the journal. It reports whether the use is on disk already.
func (l *DB) enqueueRead(ctx context.Context, q *queued, u use) (known bool, err error) {
	encoded, _ := encode(q.Record) // it always encodes
	for {
		next := l.committed.Next()
		l.mu.Lock()
		err := l.writeAhead(q, encoded)
		if err == nil {
			l.enqueue(q)
			known = l.uses.add(u)
		}
		failure := l.failure
		l.mu.Unlock()
		switch {
		case err == nil:
			return known, nil
		case !errors.Is(err, errJournalFull):
			return false, unwritable(err)
		case failure != nil:
			return false, failure
		}
		if err := notify.Wait(ctx, next); err != nil {
			return false, err
		}
	}
}

func (l *DB) syncUse(u use) error {
	if err := l.journal.sync(); err != nil {
		return unwritable(fmt.Errorf("sync %s: %w", journalFile, err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uses.confirm(u)
	return nil
}

// Finish completes the record with what came of the request. If that is committed already, the outcome follows as a Reply.
func (o *OpenRead) Finish(outcome Record) {
	l := o.log
	l.mu.Lock()
	late := o.entry.taken
	if !late {
		outcome.Time = o.entry.Time
		o.entry.Record, o.entry.open = shortened(outcome), false
	}
	l.mu.Unlock()
	if late {
		o.FollowUp(outcome)
	}
}

// FollowUp adds a Reply record, for something that was learned after Finish.
func (o *OpenRead) FollowUp(reply Record) {
	reply.Kind = Reply
	o.log.queue(&queued{Record: o.log.stamp(reply), request: o.entry})
	if o.strict {
		_ = o.log.Flush() // it stays queued, and the next call is refused
	}
}
