package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

// Store holds the proposals: their entries in the database, their bodies and replies in files.
type Store struct {
	// Set by Open.
	Standing *Standing
	db       *audit.DB
	dir      string
	clock    clock
	rates    rateBuckets

	watchers  []Watcher
	changed   notify.Signal
	retry     notify.Signal
	recording sync.Map // id: *notify.Signal, while a reply's body is arriving
}

// Watcher adds to each commit that stores a proposal. It is called while the database still has the proposal as it was.
type Watcher func(*bolt.Tx, *api.Proposal) error

// Open finds the proposals as the last run left them. A write whose intent was stored
// and whose outcome was not may have gone out, so it becomes Unknown.
func Open(db *audit.DB, dir string, now func() time.Time, watchers ...Watcher) (*Store, error) {
	s := &Store{db: db, dir: dir, watchers: watchers}
	s.rates.clock = &s.clock
	s.Standing = &Standing{store: s}
	if err := errors.Join(durable.Mkdir(dir), os.MkdirAll(s.spoolDir(), 0o700)); err != nil {
		return nil, err
	}
	durable.Sweep(s.spoolDir())
	if err := db.View(func(tx *bolt.Tx) error { return s.clock.start(tx, now) }); err != nil {
		return nil, err
	}
	if err := s.addStatesToRows(); err != nil {
		return nil, err
	}
	open, err := s.unsent()
	for _, e := range open {
		if e.Sending {
			err = errors.Join(err, s.markUnknown(e.ID, "the node stopped while it was being sent"))
		}
	}
	return s, err
}

// Changed is closed at the next change to any proposal.
func (s *Store) Changed() <-chan struct{} { return s.changed.Next() }

// Spool starts the file for a write's body.
func (s *Store) Spool() (*durable.File, error) { return durable.Create(s.spoolDir()) }

// spoolDir is apart from the bodies, so that a start can sweep it without listing them all.
func (s *Store) spoolDir() string { return filepath.Join(s.dir, "spool") }

func (s *Store) bodyPath(id string) string  { return filepath.Join(s.dir, id+".body") }
func (s *Store) replyPath(id string) string { return filepath.Join(s.dir, id+".reply") }

// Body opens the stored body of a proposal.
func (s *Store) Body(e *Entry) (*os.File, error) {
	if e.BodySize == 0 {
		return os.Open(os.DevNull)
	}
	if e.State.Abandoned() {
		return nil, fmt.Errorf("the body of proposal %s: %w (it was removed when the proposal was %s)", e.ID, store.ErrNotFound, e.State)
	}
	return os.Open(s.bodyPath(e.ID))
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

func (s *Store) save(tx *bolt.Tx, e *Entry) error {
	for _, watch := range s.watchers {
		if err := watch(tx, &e.Proposal); err != nil {
			return err
		}
	}
	if !e.State.Unsent() {
		if err := releaseKeys(tx, e); err != nil {
			return err
		}
	}
	if e.State.Abandoned() {
		tx.OnCommit(func() { _ = os.Remove(s.bodyPath(e.ID)) })
	}
	return errors.Join(store.Proposals.Put(tx, e.ID, e), s.clock.save(tx), indexOpen(tx, e))
}

// update changes one proposal. An error from change undoes it.
func (s *Store) update(id string, change func(*Entry, *audit.Tx) error) (e *Entry, err error) {
	err = s.db.Commit(func(tx *audit.Tx) error {
		if e, err = load(tx.Tx, id); err != nil {
			return err
		}
		if err := change(e, tx); err != nil {
			return err
		}
		return s.save(tx.Tx, e)
	})
	if err == nil {
		s.changed.Raise()
	}
	return e, err
}

// Get finds a proposal by its id, or the start of it.
func (s *Store) Get(prefix string) (e *Entry, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		id, err := store.Proposals.Complete(tx, prefix)
		if err != nil {
			return fmt.Errorf("proposal %s: %w", prefix, err)
		}
		if e, err = load(tx, id); err != nil {
			return err
		}
		e.UpdateEarlier(func(id string) (*api.Proposal, error) {
			earlier, err := load(tx, id)
			if err != nil {
				return nil, err
			}
			return &earlier.Proposal, nil
		})
		return nil
	})
	if err == nil && e.Reply != nil && !e.Reply.Whole && s.clock.beforeStart(e.Reply.StoredAt) {
		e.Reason = cmp.Or(e.Reason, "its reply was cut off: the node stopped")
	}
	return e, err
}

// Find returns the proposal that a task's write has made, or nil.
func (s *Store) Find(task, digest string, occurrence int) (e *Entry, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		if id := store.Writes.In(tx).Get(writeKey(task, digest, occurrence)); id != nil {
			e, err = load(tx, string(id))
		}
		return err
	})
	return e, err
}

// Unsettled returns the proposals that are unsent or unknown, oldest first.
func (s *Store) Unsettled() ([]*Entry, error) { return s.list(openRows) }

// unsent is Unsettled without the unknown ones, of which a bad link can leave any number.
func (s *Store) unsent() ([]*Entry, error) {
	return s.list(func(tx *bolt.Tx) []Summary {
		return slices.DeleteFunc(openRows(tx), func(row Summary) bool { return row.State == api.Unknown })
	})
}

// Latest returns up to limit proposals in any state, oldest first.
func (s *Store) Latest(limit int) ([]*Entry, error) {
	return s.list(func(tx *bolt.Tx) (rows []Summary) {
		cursor := store.ProposalOrder.In(tx).Cursor()
		for key, id := cursor.Last(); key != nil && len(rows) < limit; key, id = cursor.Prev() {
			rows = append(rows, parseRow(id))
		}
		return rows
	})
}

// OfTask returns all of a task's proposals, oldest first.
func (s *Store) OfTask(task string) ([]*Entry, error) {
	return s.list(func(tx *bolt.Tx) []Summary { return taskRows(tx, task) })
}

// list loads the proposals that rows names. It leaves out their previews, headers and replies, which can be large. Get has them.
func (s *Store) list(rows func(*bolt.Tx) []Summary) (entries []*Entry, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		for _, row := range rows(tx) {
			e, err := load(tx, row.ID)
			if err != nil {
				return err
			}
			e.Preview, e.Header, e.Reply, e.AlreadySent = "", nil, nil, nil
			entries = append(entries, e)
		}
		return nil
	})
	slices.SortFunc(entries, func(a, b *Entry) int { return cmp.Compare(a.Number, b.Number) })
	return entries, err
}

// Await returns a proposal once it satisfies done.
func (s *Store) Await(ctx context.Context, id string, done func(*Entry) bool) (*Entry, error) {
	for {
		changed := s.Changed()
		e, err := s.Get(id)
		if err != nil || done(e) {
			return e, err
		}
		if err := notify.Wait(ctx, changed); err != nil {
			return e, err
		}
	}
}

// Forget removes the proposals of tasks that tx has removed, and those tasks' attachments. Their audit records stay.
func (s *Store) Forget(tx *audit.Tx, entries []*Entry) (err error) {
	for _, e := range entries {
		err = errors.Join(err, store.Proposals.In(tx.Tx).Delete([]byte(e.ID)), store.ProposalOrder.Index(tx.Tx, e.Number, "", false),
			store.Writes.In(tx.Tx).Delete(writeKey(e.Task, e.Digest, e.Occurrence)), releaseKeys(tx.Tx, e))
		tx.OnCommit(func() { s.removeFiles(e.ID) })
	}
	return errors.Join(err, s.forgetAttachments(tx))
}
