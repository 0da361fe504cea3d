package approval

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

// Store holds the proposals: their entries in the database, their bodies and replies in files.
type Store struct {
	// Set by Open.
	log   *audit.DB
	dir   string
	clock clock

	ratesSwept time.Time // within a commit

	changed   notify.Signal
	retry     notify.Signal
	recording sync.Map // id: *notify.Signal, while a reply's body is arriving
}

// Open finds the book as the last run left it. A write whose intent was stored
// and whose outcome was not may have gone out, so it becomes Unknown.
func Open(log *audit.DB, dir string, now func() time.Time) (*Store, error) {
	b := &Store{log: log, dir: dir}
	if err := errors.Join(durable.Mkdir(dir), os.MkdirAll(b.spoolDir(), 0o700)); err != nil {
		return nil, err
	}
	durable.Sweep(b.spoolDir())
	if err := log.View(func(tx *bolt.Tx) error { return b.clock.start(tx, now) }); err != nil {
		return nil, err
	}
	if err := b.addStatesToRows(); err != nil {
		return nil, err
	}
	open, err := b.unsent()
	for _, e := range open {
		if e.Sending {
			err = errors.Join(err, b.lose(e.ID, "the node stopped while it was being sent"))
		}
	}
	return b, err
}

// Changed is closed at the next change to any proposal.
func (b *Store) Changed() <-chan struct{} { return b.changed.Next() }

// Spool starts the file for a write's body.
func (b *Store) Spool() (*durable.File, error) { return durable.Create(b.spoolDir()) }

// spoolDir is apart from the bodies, or each start would list them all to sweep it.
func (b *Store) spoolDir() string { return filepath.Join(b.dir, "spool") }

func (b *Store) bodyPath(id string) string  { return filepath.Join(b.dir, id+".body") }
func (b *Store) replyPath(id string) string { return filepath.Join(b.dir, id+".reply") }

// Body opens the stored body of a proposal.
func (b *Store) Body(e *Entry) (*os.File, error) {
	if e.BodySize == 0 {
		return os.Open(os.DevNull)
	}
	if e.State.Abandoned() {
		return nil, fmt.Errorf("the body of proposal %s: %w (it was removed when the proposal was %s)", e.ID, store.ErrNotFound, e.State)
	}
	return os.Open(b.bodyPath(e.ID))
}

func writeKey(task, digest string, occurrence int) []byte {
	return fmt.Appendf(nil, "%s/%s/%d", task, digest, occurrence)
}

func load(tx *bolt.Tx, id string) (*Entry, error) {
	defer store.LimitMappedPages(tx)
	e := &Entry{}
	if err := store.Proposals.Get(tx, id, e); err != nil {
		return nil, fmt.Errorf("proposal %s: %w", id, err)
	}
	return e, nil
}

// loadBrief leaves out the preview and the reply, which can be large.
func loadBrief(tx *bolt.Tx, id string) (*Entry, error) {
	e, err := load(tx, id)
	if err == nil {
		e.Preview, e.Header, e.Reply, e.AlreadySent = "", nil, nil, nil
	}
	return e, err
}

func (b *Store) save(tx *bolt.Tx, e *Entry) error {
	if !e.State.Unsent() {
		if err := vacate(tx, e); err != nil {
			return err
		}
	}
	if e.State.Abandoned() {
		tx.OnCommit(func() { _ = os.Remove(b.bodyPath(e.ID)) })
	}
	return errors.Join(store.Proposals.Put(tx, e.ID, e), b.clock.save(tx), indexOpen(tx, e))
}

// update changes one proposal. An error from change undoes it.
func (b *Store) update(id string, change func(*Entry, *audit.Tx) error) (e *Entry, err error) {
	err = b.log.Commit(func(tx *audit.Tx) error {
		if e, err = load(tx.Tx, id); err != nil {
			return err
		}
		if err := change(e, tx); err != nil {
			return err
		}
		return b.save(tx.Tx, e)
	})
	if err == nil {
		b.changed.Raise()
	}
	return e, err
}

// Get finds a proposal by its id, or the start of it.
func (b *Store) Get(prefix string) (e *Entry, err error) {
	err = b.log.View(func(tx *bolt.Tx) error {
		id, err := store.Proposals.Complete(tx, prefix)
		if err != nil {
			return fmt.Errorf("proposal %s: %w", prefix, err)
		}
		e, err = load(tx, id)
		return err
	})
	if err == nil && e.Reply != nil && !e.Reply.Whole && b.clock.beforeStart(e.Reply.Noted) {
		e.Reason = cmp.Or(e.Reason, "its reply was cut off: the node stopped")
	}
	return e, err
}

// Find returns the proposal that a task's write has made, or nil.
func (b *Store) Find(task, digest string, occurrence int) (e *Entry, err error) {
	err = b.log.View(func(tx *bolt.Tx) error {
		if id := store.Writes.In(tx).Get(writeKey(task, digest, occurrence)); id != nil {
			e, err = load(tx, string(id))
		}
		return err
	})
	return e, err
}

// Unsettled returns those that are unsent or unknown, oldest first.
func (b *Store) Unsettled() ([]*Entry, error) { return b.list(store.OpenProposals, "", math.MaxInt) }

// Latest returns up to limit proposals in any state, oldest first.
func (b *Store) Latest(limit int) ([]*Entry, error) { return b.list(store.ProposalOrder, "", limit) }

// OfTask returns all of a task's proposals, oldest first.
func (b *Store) OfTask(task string) ([]*Entry, error) {
	return b.list(store.Writes, task+"/", math.MaxInt)
}

// list leaves out the previews and replies. Get has them.
func (b *Store) list(index store.Bucket, prefix string, limit int) (entries []*Entry, err error) {
	err = b.log.View(func(tx *bolt.Tx) error {
		cursor := index.In(tx).Cursor()
		first, next := cursor.Last, cursor.Prev
		if prefix != "" {
			first, next = func() ([]byte, []byte) { return cursor.Seek([]byte(prefix)) }, cursor.Next
		}
		for key, row := first(); key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(entries) < limit; key, row = next() {
			e, err := loadBrief(tx, parseRow(row).ID)
			if err != nil {
				return err
			}
			entries = append(entries, e)
		}
		return nil
	})
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Number, b.Number) })
	return entries, err
}

// Await returns a proposal once it satisfies done.
func (b *Store) Await(ctx context.Context, id string, done func(*Entry) bool) (*Entry, error) {
	for {
		changed := b.Changed()
		e, err := b.Get(id)
		if err != nil || done(e) {
			return e, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return e, context.Cause(ctx)
		}
	}
}

// Forget removes a task's proposals within tx, which has removed the task, and its attachments with
// them. Its audit records stay.
func (b *Store) Forget(tx *audit.Tx, entries []*Entry) (err error) {
	for _, e := range entries {
		err = errors.Join(err, store.Proposals.In(tx.Tx).Delete([]byte(e.ID)), store.ProposalOrder.Index(tx.Tx, e.Number, "", false),
			store.Writes.In(tx.Tx).Delete(writeKey(e.Task, e.Digest, e.Occurrence)), vacate(tx.Tx, e))
		tx.OnCommit(func() { b.removeFiles(e.ID) })
	}
	return errors.Join(err, b.forgetAttachments(tx))
}
