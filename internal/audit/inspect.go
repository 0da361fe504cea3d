package audit

import (
	"context"
	"errors"
	"log/slog"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

// uncheckedKey is set from a start after a crash until every page has been read.
const uncheckedKey = "unchecked"

// inspect looks for damage at a start. After a crash every page must be read, and unfinished leaves the rest to finishInspection.
// A second crash before that is done may have been caused by damage, so then the whole file is read at once.
func inspect(db *bolt.DB, crashed, unchecked bool) (unfinished bool, err error) {
	if crashed && unchecked {
		return false, store.Check(db.Path())
	}
	whole, err := store.CheckTail(db)
	return !whole && (crashed || unchecked), err
}

// finishInspection reads the rest of the database while the node works.
func (l *DB) finishInspection(ctx context.Context) {
	finished, err := store.CheckInBackground(ctx, l.db)
	if finished {
		_ = l.Commit(func(tx *Tx) error { return store.Meta.Put(tx.Tx, uncheckedKey, false) }) // else the next start reads it again
		slog.Info("the database is sound: all of it has been read since the crash")
	}
	if err != nil {
		l.verifyDamage(err)
	}
}

// guard runs a transaction, and follows up any sign of damage that it meets.
func (l *DB) guard(use func() error) error {
	err := store.Guard(l.path, use)
	if errors.Is(err, store.ErrDamaged) {
		l.verifyDamage(err)
	}
	return err
}

// verifyDamage follows up a sign of damage. It refuses every commit at once, since a caller may act on a list that it read only in part.
// It then checks the file, so that a panic with another cause does not pass for damage.
func (l *DB) verifyDamage(sign error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.damage != nil {
		return
	}
	l.damage, l.failure = sign, sign
	go func() {
		l.committing.Lock()
		defer l.committing.Unlock()
		defer l.committed.Raise()
		err := store.Check(l.path)
		l.mu.Lock()
		defer l.mu.Unlock()
		if !errors.Is(err, store.ErrDamaged) {
			slog.Error("a transaction failed, though no damage was found in the database", "error", sign)
			l.damage = nil // the failure stays until a commit has succeeded
			return
		}
		slog.Error("nothing is allowed any more", "error", err)
		l.damage, l.failure = err, err
		close(l.damaged)
	}()
}

// Damaged is closed once the database is known to be damaged. The log is then of no further use, and bbolt may not even close.
func (l *DB) Damaged() <-chan struct{} { return l.damaged }

// Damage is what is known or suspected to be wrong with the database, or nil.
func (l *DB) Damage() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damage
}
