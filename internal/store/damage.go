package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged marks a database that does not hold what was stored in it.
var ErrDamaged = errors.New("is damaged")

// Guard turns the panics and faults that bbolt meets in a damaged file, and a row that is not JSON, into ErrDamaged.
func Guard(path string, use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if panicked := recover(); panicked != nil {
			err = damaged(path, panicked)
		} else if showsDamage(err) {
			err = damaged(path, err)
		}
	}()
	return use()
}

func showsDamage(err error) bool {
	_, badRow := errors.AsType[*json.SyntaxError](err)
	return badRow || errors.Is(err, errBadRow) || errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum)
}

func damaged(path string, cause any) error {
	if filepath.Base(path) == "hub.db" { // a node salvages its own
		return fmt.Errorf("%s %w (%v): put back a backup with hutch restore, or move it aside and enrol the nodes again", path, ErrDamaged, cause)
	}
	return fmt.Errorf("%s %w (%v)", path, ErrDamaged, cause)
}

var errBadRow = errors.New("a row has zeros in it")

// CheckRow finds a zeroed page within a long row of a node's database. Such a page has no header for bbolt to check.
func (b Bucket) CheckRow(value []byte) error {
	if bytes.IndexByte(value, 0) >= 0 && !slices.Contains(binaryBuckets, b) {
		return fmt.Errorf("%s: %w", b, errBadRow)
	}
	return nil
}

// Walk visits every page in use, of a node's database or a hub's.
func Walk(db *bolt.DB) error {
	return Guard(db.Path(), func() error {
		return db.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
				_ = bucket.Stats()
				return bucket.ForEach(func(_, _ []byte) error { return nil })
			})
		})
	})
}
