package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// Check reads all of a node's database, which nothing may change meanwhile. If any of it is lost, it returns ErrDamaged.
func Check(path string) error {
	f, err := openRaw(path)
	if err != nil {
		return err
	}
	defer f.file.Close()
	if len(f.commits) == 0 {
		return damaged(path, "it has no meta page")
	}
	headers, whole := f.buckets(f.commits[0])
	if !whole {
		return damaged(path, "its list of tables is unreadable")
	}
	for name, header := range headers {
		if !f.rows(name, header, func(_, _ []byte) {}) {
			return damaged(path, "a page of its table "+name+" is unreadable")
		}
	}
	if !f.soundFreelist(f.commits[0]) {
		return damaged(path, "its list of free pages is unreadable")
	}
	return nil
}

// HasBothMetaPages reports whether bbolt is sure to have found the last commit. Without its meta page, it takes the one before.
func HasBothMetaPages(path string) bool {
	f, err := openRaw(path)
	if err != nil {
		return false
	}
	defer f.file.Close()
	return len(f.commits) == 2
}

// Salvage copies what can be read of a node's database into an empty one, and returns the buckets that had damage.
// Where the last commit has a hole, it takes the rows that fit from the commit before, so such a bucket may have outdated ones.
func Salvage(path string, into *bolt.DB) (incomplete []Bucket, err error) {
	f, err := openRaw(path)
	if errors.Is(err, fs.ErrNotExist) {
		return slices.Clone(buckets), nil
	}
	if err != nil {
		return nil, err
	}
	defer f.file.Close()
	var last, before map[Bucket][]byte
	var allFound bool
	if len(f.commits) > 0 {
		last, allFound = f.buckets(f.commits[0])
	}
	if len(f.commits) > 1 {
		before, _ = f.buckets(f.commits[1])
	}
	names := slices.Collect(maps.Keys(last))
	if !allFound {
		names = slices.Concat(names, buckets, slices.Collect(maps.Keys(before)))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		whole, err := copyBucket(f, name, last[name], anyRow, into)
		if err == nil && !whole {
			incomplete = append(incomplete, name)
			_, err = copyBucket(f, name, before[name], name.fits, into)
		}
		if err != nil {
			return nil, err
		}
	}
	return incomplete, nil
}

// copyBucket adds the rows that into lacks and that are wanted, a few MiB in each commit.
func copyBucket(f *rawFile, name Bucket, header []byte, wanted func(value []byte) bool, into *bolt.DB) (whole bool, err error) {
	const batchSize, rowOverhead = 2 << 20, 64
	if header == nil {
		return false, nil
	}
	var batch [][2][]byte
	var size int
	flush := func() {
		if err == nil {
			err = into.Update(func(tx *bolt.Tx) error { return putMissing(tx, name, le.Uint64(header[8:]), batch) })
		}
		batch, size = nil, 0
	}
	whole = f.rows(name, header, func(key, value []byte) {
		if !wanted(value) {
			return
		}
		batch = append(batch, [2][]byte{key, value})
		size += len(key) + len(value) + rowOverhead
		if size > batchSize {
			flush()
		}
	})
	flush()
	return whole, err
}

func putMissing(tx *bolt.Tx, name Bucket, sequence uint64, rows [][2][]byte) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(name))
	if err != nil {
		return err
	}
	bucket.FillPercent = 1 // they come in order
	for _, row := range rows {
		if bucket.Get(row[0]) == nil {
			err = errors.Join(err, bucket.Put(row[0], row[1]))
		}
	}
	return errors.Join(err, bucket.SetSequence(max(bucket.Sequence(), sequence)))
}

// rowChecks has, for each bucket that Holds was called on, a test of whether a value has that bucket's type.
var rowChecks = map[Bucket]func(value []byte) bool{Meta: anyRow} // nothing looks up a stray key in Meta

func anyRow([]byte) bool { return true }

// Holds says that a bucket's values are T in JSON. Call it for a package-level variable.
// Only such a bucket is salvaged from the commit before the last: an unfinished commit may have put another bucket's rows in its pages.
func Holds[T any](b Bucket) Bucket {
	rowChecks[b] = func(value []byte) bool {
		decoder := json.NewDecoder(bytes.NewReader(value))
		decoder.DisallowUnknownFields()
		return decoder.Decode(new(T)) == nil
	}
	return b
}

func (b Bucket) fits(value []byte) bool { return rowChecks[b] != nil && rowChecks[b](value) }
