package audit

import (
	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

// flight is a commit that has begun.
type flight struct {
	id     int // of its transaction
	landed chan struct{}
}

// update is db.Update, made known to View, and followed by the write of the head. The caller holds l.committing.
func (l *DB) update(change func(*bolt.Tx) error) (err, headErr error) {
	landed := make(chan struct{})
	defer close(landed)
	var head string
	err = l.guard(func() error {
		return l.db.Update(func(tx *bolt.Tx) error {
			l.latest.Store(&flight{tx.ID(), landed})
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
// so View waits for that: else the node could tell of, or sign, what a power cut then takes back.
func (l *DB) View(read func(*bolt.Tx) error) error {
	return l.guard(func() error {
		return l.db.View(func(tx *bolt.Tx) error {
			if commit := l.latest.Load(); commit != nil && commit.id == tx.ID() {
				<-commit.landed
			}
			return read(tx)
		})
	})
}
