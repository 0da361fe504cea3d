package audit

import (
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/store"
)

const (
	prunedKey = "pruned"
	// pruneStep is how many records go in one commit. Fewer are not worth one.
	pruneStep = 1024
)

// prunedEdge stands for the records that are gone.
func prunedEdge(tx *bolt.Tx) (e Edge) {
	_ = store.Meta.Get(tx, prunedKey, &e)
	return e
}

// Prune drops the oldest records. It drops none after seq held, up to which a copy exists, and leaves at least keep records.
// The log still verifies, since the edge of what is gone stays.
func (l *DB) Prune(held, keep int64) error {
	for {
		var from, most int64
		_ = l.View(func(tx *bolt.Tx) error {
			from, most = prunedEdge(tx).Size, min(held, Size(tx)-keep)
			return nil
		})
		if from+pruneStep > most {
			return nil
		}
		if err := l.Commit(func(tx *Tx) error { return drop(tx.Tx, from, from+pruneStep) }); err != nil {
			return fmt.Errorf("prune the audit log: %w", err)
		}
	}
}

func drop(tx *bolt.Tx, from, to int64) error {
	needed := edgeIndexes(to)
	roots, err := hashesIn(tx)(needed)
	for seq := from + 1; seq <= to; seq++ {
		err = errors.Join(err, store.Records.In(tx).Delete(store.Key(uint64(seq))))
	}
	stale := edgeIndexes(from)
	for index := tlog.StoredHashCount(from); index < tlog.StoredHashCount(to); index++ {
		stale = append(stale, index)
	}
	for _, index := range stale {
		if !slices.Contains(needed, index) {
			err = errors.Join(err, store.Hashes.In(tx).Delete(store.Key(uint64(index))))
		}
	}
	return errors.Join(err, store.Meta.Put(tx, prunedKey, Edge{to, roots}))
}
