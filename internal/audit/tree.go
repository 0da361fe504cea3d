package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/store"
)

const signedHeadKey = "checkpoint"

// Size is how many records the log has ever had, as of tx.
func Size(tx *bolt.Tx) int64 { return int64(store.Records.In(tx).Sequence()) }

func hashesIn(tx *bolt.Tx) tlog.HashReaderFunc {
	bucket := store.Hashes.In(tx)
	return func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			if copy(hashes[i][:], bucket.Get(store.Key(uint64(index)))) != tlog.HashSize {
				return nil, fmt.Errorf("hash %d of the tree is missing", index)
			}
		}
		return hashes, nil
	}
}

// extend appends records to the tree and signs its new head.
func (l *DB) extend(tx *bolt.Tx, added []Record) error {
	if l.inEveryCommit != nil {
		if err := l.inEveryCommit(tx, added); err != nil {
			return err
		}
	}
	if len(added) == 0 {
		return nil
	}
	records := store.Records.In(tx)
	records.FillPercent = 1 // only ever appended to
	for _, r := range added {
		var err error
		if r.Seq, err = records.NextSequence(); err != nil {
			return err
		}
		leaf, err := encode(r)
		if err != nil {
			return err
		}
		if err := errors.Join(records.Put(store.Key(r.Seq), leaf), putHashes(tx, int64(r.Seq), leaf)); err != nil {
			return err
		}
	}
	root, err := tlog.TreeHash(Size(tx), hashesIn(tx))
	if err != nil {
		return err
	}
	signed, err := l.keys.sign(tlog.Tree{N: Size(tx), Hash: root})
	if err != nil {
		return err
	}
	return store.Meta.Put(tx, signedHeadKey, signed)
}

// putHashes adds a record to the tree, which has all before it.
func putHashes(tx *bolt.Tx, seq int64, leaf []byte) error {
	hashes := store.Hashes.In(tx)
	hashes.FillPercent = 1 // only ever appended to
	fresh, err := tlog.StoredHashes(seq-1, leaf, hashesIn(tx))
	for i := range fresh {
		err = errors.Join(err, hashes.Put(store.Key(uint64(tlog.StoredHashIndex(0, seq-1))+uint64(i)), fresh[i][:]))
	}
	return err
}

// hasSeq reports whether a record's JSON has that seq, which is always its first key.
func hasSeq(leaf []byte, seq int64) bool {
	return bytes.HasPrefix(leaf, fmt.Appendf(nil, `{"seq":%d,`, seq))
}

// encode leaves & and < as they are, so that grep finds a URL.
func encode(r Record) ([]byte, error) {
	var leaf bytes.Buffer
	encoder := json.NewEncoder(&leaf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	return bytes.TrimSuffix(leaf.Bytes(), []byte("\n")), err
}

// Seal returns the first line of an export of the log as it is now.
func (l *DB) Seal() (Seal, error) {
	_ = l.Flush() // what is on disk can be read even while nothing can be added
	seal := Seal{Kind: sealKind, Format: exportFormat, Key: l.keys.public}
	err := l.View(func(tx *bolt.Tx) error {
		seal.Size, seal.Pruned = Size(tx), prunedEdge(tx)
		return store.Meta.Get(tx, signedHeadKey, &seal.SignedHead)
	})
	return seal, err
}

// Each gives visit the JSON of the records after one seq, up to another. It
// reads in batches, so that a slow visitor holds up no commit.
func (l *DB) Each(after, last int64, visit func(record []byte) error) error {
	const batchSize = 256
	for after < last {
		var batch [][]byte
		from := store.Key(uint64(after + 1))
		after = min(last, after+batchSize)
		if err := l.View(func(tx *bolt.Tx) error {
			cursor, to := store.Records.In(tx).Cursor(), store.Key(uint64(after))
			for key, leaf := cursor.Seek(from); key != nil && bytes.Compare(key, to) <= 0; key, leaf = cursor.Next() {
				if err := store.Records.CheckRow(leaf); err != nil {
					return err
				}
				batch = append(batch, bytes.Clone(leaf))
			}
			return nil
		}); err != nil {
			return err
		}
		for _, leaf := range batch {
			if err := visit(leaf); err != nil {
				return err
			}
		}
	}
	return nil
}
