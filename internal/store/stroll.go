package store

import (
	"bytes"
	"context"
	"errors"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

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

// CheckInBackground is Walk beside other work: it holds up no commit, and keeps little of the file in memory.
// It reports whether it came to the end, which it does not once ctx ends or the database closes.
func CheckInBackground(ctx context.Context, db *bolt.DB) (finished bool, err error) {
	const rows, pause = 1024, 5 * time.Millisecond
	var name, from []byte // where the next stretch starts
	stretch := func(tx *bolt.Tx) error {
		defer ReleasePages(tx)
		if name, _ = tx.Cursor().Seek(name); name == nil {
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
		err = Guard(db.Path(), func() error { return db.View(stretch) })
	}
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return false, nil
	}
	return finished, err
}
