package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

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
	if filepath.Base(path) == "hub.db" { // a node repairs its own database, so only the hub's needs a remedy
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

// CheckTail is Walk for the last rows of each bucket, so it takes the same time however large the file is.
// It reports whether those were all.
func CheckTail(db *bolt.DB) (whole bool, err error) {
	const rows = 256
	whole = true
	err = Guard(db.Path(), func() error {
		return db.View(func(tx *bolt.Tx) error {
			defer ReleasePages(tx)
			return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
				cursor := bucket.Cursor()
				key, value := cursor.Last()
				for n := 0; key != nil && n < rows; n++ {
					if err := Bucket(name).CheckRow(value); err != nil {
						return err
					}
					key, value = cursor.Prev()
				}
				whole = whole && key == nil
				return nil
			})
		})
	})
	return whole, err
}

// CheckInBackground is Walk while the node works: it holds up no commit, and keeps little of the file in memory.
// It reports whether it came to the end, which it does not once ctx ends or the database closes.
func CheckInBackground(ctx context.Context, db *bolt.DB) (finished bool, err error) {
	const rows, pause = 1024, 5 * time.Millisecond
	var name, from []byte // the bucket and the key at which the next transaction starts
	checkSome := func(tx *bolt.Tx) error {
		defer ReleasePages(tx)
		name, _ = tx.Cursor().Seek(name)
		if name == nil {
			finished = true
			return nil
		}
		name = bytes.Clone(name)
		cursor := tx.Bucket(name).Cursor()
		key, value := cursor.Seek(from)
		for n := 0; key != nil && n < rows; n++ {
			if err := Bucket(name).CheckRow(value); err != nil {
				return err
			}
			key, value = cursor.Next()
		}
		from = bytes.Clone(key)
		if key == nil {
			name = append(name, 0)
		}
		return nil
	}
	for ; err == nil && !finished && ctx.Err() == nil; time.Sleep(pause) {
		err = Guard(db.Path(), func() error { return db.View(checkSome) })
	}
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return false, nil
	}
	return finished, err
}
