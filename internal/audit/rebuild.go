package audit

import (
	"encoding/binary"
	"errors"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/store"
)

var _ = store.Holds[Record](store.Records)

// Rebuild makes a whole tree of the records in a salvaged database, and returns how many are lost. Those at the start
// count as pruned, and a gap record takes the place of each other one. Where none is lost, the tree is the same as before.
func Rebuild(db *bolt.DB) (lost int64, err error) {
	const step = 4096
	var done, end int64
	if err := db.Update(func(tx *bolt.Tx) error {
		end = Size(tx)
		done = end
		if err := dropAfter(tx, end); err != nil {
			return err
		}
		if first, _ := store.Records.In(tx).Cursor().First(); len(first) == 8 {
			done = min(max(int64(binary.BigEndian.Uint64(first))-1, 0), end)
		}
		pruned := prunedEdge(tx)
		done = max(done, pruned.Size)
		lost = done - pruned.Size
		return restartTree(tx, done)
	}); err != nil {
		return 0, err
	}
	for done < end {
		if err := db.Update(func(tx *bolt.Tx) error {
			for stop := min(done+step, end); done < stop; done++ {
				missing, err := rehash(tx, done+1)
				if err != nil {
					return err
				}
				if missing {
					lost++
				}
			}
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return lost, nil
}

// dropAfter removes what was salvaged of a commit that never ended.
func dropAfter(tx *bolt.Tx, seq int64) error {
	cursor, from := store.Records.In(tx).Cursor(), store.Key(uint64(seq+1))
	for key, _ := cursor.Seek(from); key != nil; key, _ = cursor.Seek(from) {
		if err := cursor.Delete(); err != nil {
			return err
		}
	}
	return nil
}

// restartTree keeps only the hashes that stand for the first records. One that is lost is left as zeros.
func restartTree(tx *bolt.Tx, size int64) error {
	edge, indexes := prunedEdge(tx), edgeIndexes(size)
	if edge.Size != size {
		edge = Edge{size, make([]tlog.Hash, len(indexes))}
		for i, index := range indexes {
			copy(edge.Roots[i][:], store.Hashes.In(tx).Get(store.Key(uint64(index))))
		}
	}
	if err := store.Hashes.Empty(tx); err != nil {
		return err
	}
	err := store.Meta.Put(tx, prunedKey, edge)
	for i, index := range indexes {
		err = errors.Join(err, store.Hashes.In(tx).Put(store.Key(uint64(index)), edge.Roots[i][:]))
	}
	return err
}

func rehash(tx *bolt.Tx, seq int64) (missing bool, err error) {
	records, key := store.Records.In(tx), store.Key(uint64(seq))
	leaf := records.Get(key)
	missing = !hasSeq(leaf, seq)
	if missing {
		leaf, _ = encode(Record{Seq: uint64(seq), Kind: Gap, Detail: "this record was lost to damage"}) // it always encodes
		err = records.Put(key, leaf)
	}
	return missing, errors.Join(err, putHashes(tx, seq, leaf))
}
