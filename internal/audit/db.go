package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

const runningKey = "running" // set while a node has the log open

// DB is the node's database together with its audit log. It runs every transaction,
// so that a change and its record are on disk together or not at all. It is safe for concurrent use.
type DB struct {
	// Set by Open.
	db      *bolt.DB
	path    string
	keys    keys
	crashed bool

	inspecting     sync.WaitGroup
	stopInspecting context.CancelFunc
	damaged        chan struct{} // closed once damage is certain

	watcher   atomic.Pointer[Watcher]
	extent    atomic.Int64 // where the last page of the database ends
	allocated atomic.Int64 // how far the disk has set space aside for it

	committing sync.Mutex // taken before mu
	committed  notify.Signal
	latest     atomic.Pointer[startedCommit]

	// Under committing.
	inEveryCommit func(*bolt.Tx, []Record) error
	head          *headFile
	marked        int64 // the journal's position at the last commit

	mu      sync.Mutex
	journal *journal
	pending []*queued
	uses    uses
	timer   *time.Timer // nil while nothing is pending, so an idle node writes nothing
	failure error       // of the last commit
	noRoom  error
	damage  error // that was found after the start, or is being looked for
}

// Tx is a transaction that can add records.
type Tx struct {
	*bolt.Tx
	log     *DB
	records []Record
}

// Record adds a record to the transaction.
func (tx *Tx) Record(r Record) { tx.records = append(tx.records, tx.log.stamp(r)) }

// lastRun is what the database says about the node's previous run.
type lastRun struct {
	used, crashed, unchecked bool
	mark                     journalMark
	inUse                    []use
}

func readLastRun(db *bolt.DB) (last lastRun, err error) {
	err = store.Guard(db.Path(), func() error {
		return db.View(func(tx *bolt.Tx) error {
			last.used = Size(tx) > 0
			for key, into := range map[string]any{runningKey: &last.crashed, uncheckedKey: &last.unchecked, journalKey: &last.mark, usesKey: &last.inUse} {
				if err := store.Meta.GetIfPresent(tx, key, into); err != nil {
					return err
				}
			}
			return nil
		})
	})
	return last, err
}

// Open starts logging for the named node. The signing key, the journal and the latest signed head are in dir, beside the database.
// It refuses a database that is damaged or outdated, and does not change that file.
func Open(db *bolt.DB, dir, name string) (*DB, error) {
	last, err := readLastRun(db)
	if err != nil {
		return nil, err
	}
	unchecked, err := inspect(db, last.crashed, last.unchecked)
	if err := cmp.Or(err, CheckCurrent(db, db.Path())); err != nil {
		return nil, err
	}
	l := &DB{
		db: db, path: db.Path(), crashed: last.crashed, stopInspecting: func() {},
		damaged: make(chan struct{}), uses: uses{onDisk: map[use]bool{}, changed: true},
	}
	if l.keys, err = loadKeys(dir, name, !last.used); err != nil {
		return nil, err
	}
	var journalled []Record
	if l.journal, journalled, err = openJournal(dir, last.mark); err != nil {
		return nil, unwritable(err)
	}
	if l.head, err = openHead(dir); err != nil {
		return nil, unwritable(err)
	}
	err = l.Commit(func(tx *Tx) error {
		tx.recordStart(last, journalled)
		return errors.Join(store.Meta.Put(tx.Tx, runningKey, true), store.Meta.Put(tx.Tx, uncheckedKey, unchecked))
	})
	if err != nil {
		return nil, err
	}
	if unchecked {
		ctx, stop := context.WithCancel(context.Background())
		l.stopInspecting = stop
		l.inspecting.Go(func() { l.finishInspection(ctx) })
	}
	return l, nil
}

func (tx *Tx) recordStart(last lastRun, journalled []Record) {
	for _, r := range journalled {
		if r.awaitsReply() {
			r.Detail = "the node stopped before it had recorded the reply"
		}
		tx.records = append(tx.records, r) // not through Record, which would date it anew
	}
	if last.crashed {
		for _, gap := range gapRecords(last.inUse, journalled) {
			tx.Record(gap)
		}
	}
	tx.Record(Record{Kind: Node, State: "started"})
}

// Crashed reports whether the last run ended without Close.
func (l *DB) Crashed() bool { return l.crashed }

// Close commits what is pending.
func (l *DB) Close() error {
	l.stopInspecting()
	l.inspecting.Wait()
	l.mu.Lock()
	for _, q := range l.pending {
		q.open = false
	}
	l.mu.Unlock()
	err := l.Commit(func(tx *Tx) error {
		tx.Record(Record{Kind: Node, State: "stopped"})
		return store.Meta.Put(tx.Tx, runningKey, false)
	})
	l.committing.Lock()
	defer l.committing.Unlock()
	return errors.Join(err, l.head.file.Close(), l.journal.file.Close())
}

// InEveryCommit is DB.InEveryCommit from within a commit. It applies to that commit too.
func (tx *Tx) InEveryCommit(also func(*bolt.Tx, []Record) error) { tx.log.inEveryCommit = also }

// InEveryCommit sets a hook that every later commit calls with the records that it is about to add. nil removes the hook.
func (l *DB) InEveryCommit(also func(*bolt.Tx, []Record) error) {
	l.committing.Lock()
	defer l.committing.Unlock()
	l.inEveryCommit = also
}

// Committed is closed after the next commit.
func (l *DB) Committed() <-chan struct{} { return l.committed.Next() }

// ReleasePages takes the database's pages out of the process's memory. The kernel's cache keeps them.
func (l *DB) ReleasePages() {
	_ = l.db.View(func(tx *bolt.Tx) error { // the transaction keeps bbolt from moving the mapping
		store.ReleasePages(tx)
		return nil
	})
}

// Append commits records. A nil error means that they are on disk.
func (l *DB) Append(records ...Record) error {
	return l.Commit(func(tx *Tx) error {
		for _, r := range records {
			tx.Record(r)
		}
		return nil
	})
}

// Commit runs change and writes its records, after those that were queued before.
// A nil error means that it is all on disk. An error from change undoes it.
func (l *DB) Commit(change func(*Tx) error) error {
	l.committing.Lock()
	defer l.committing.Unlock()
	if err := l.Damage(); err != nil {
		return err
	}
	var refusal error
	err, headErr := l.update(func(raw *bolt.Tx) error {
		tx := &Tx{Tx: raw, log: l}
		if refusal = change(tx); refusal != nil {
			return refusal
		}
		queued, err := l.storeQueue(raw)
		if err != nil {
			return err
		}
		return l.extend(raw, append(queued, tx.records...))
	})
	if refusal != nil || errors.Is(err, store.ErrDamaged) {
		return err
	}
	if err == nil {
		l.noteExtent()
		_ = l.checkRoom() // the next Admit reports it
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.committed.Raise()
	// If only the head file failed, the commit stands and succeeds. New work is refused from here on.
	l.failure = cmp.Or(l.damage, unwritable(cmp.Or(err, headErr)))
	if err != nil {
		l.uses.changed, l.marked = true, -1
		return unwritable(err)
	}
	l.dropTaken()
	return nil
}

// storeQueue returns the queued records that are due, and notes in tx that the journal no longer needs them.
func (l *DB) storeQueue(tx *bolt.Tx) ([]Record, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.takeGroup()
	g.number(Size(tx))
	var err error
	if len(g.records) > 0 || g.mark.Before != l.marked {
		l.marked = g.mark.Before
		err = store.Meta.Put(tx, journalKey, g.mark)
	}
	if l.uses.changed {
		l.uses.changed = false
		err = errors.Join(err, store.Meta.Put(tx, usesKey, slices.Collect(maps.Keys(l.uses.onDisk))))
	}
	return g.records, err
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the audit log cannot be written, so nothing is allowed (free some space, or check the disk): %w", err)
}

// Err is why the log takes no new work, if it does not.
func (l *DB) Err() error {
	l.mu.Lock()
	failure, full := l.failure, l.noRoom != nil
	l.mu.Unlock()
	if failure == nil && full {
		return l.checkRoom() // there may be room by now
	}
	return failure
}

// startedCommit is a commit that has begun.
type startedCommit struct {
	id       int // of its transaction
	finished chan struct{}
}

// update runs a write transaction that View can wait for, and then writes the head file. The caller holds l.committing.
func (l *DB) update(change func(*bolt.Tx) error) (err, headErr error) {
	finished := make(chan struct{})
	defer close(finished)
	var head string
	err = l.guard(func() error {
		return l.db.Update(func(tx *bolt.Tx) error {
			l.latest.Store(&startedCommit{tx.ID(), finished})
			if err := change(tx); err != nil {
				return err
			}
			return store.Meta.Get(tx, signedHeadKey, &head)
		})
	})
	if err != nil {
		return err, nil
	}
	return nil, l.head.write(head)
}

// View reads the database. bbolt shows a commit while its last sync is still under way,
// so View waits for that sync. Otherwise the node could report or sign something that a power cut then undoes.
func (l *DB) View(read func(*bolt.Tx) error) error {
	return l.guard(func() error {
		return l.db.View(func(tx *bolt.Tx) error {
			if commit := l.latest.Load(); commit != nil && commit.id == tx.ID() {
				<-commit.finished
			}
			return read(tx)
		})
	})
}
