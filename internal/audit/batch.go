package audit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/hutch/hutch/internal/store"
)

// Batch is a run of records, with the log's signed head as of the last of them.
type Batch struct {
	From       Edge   // where it starts; its roots are only given if the records before are pruned
	Lines      []byte // each record's JSON, and a line feed
	To         int64
	SignedHead string
}

// Key is the public key that verifies the log's signed heads.
func (l *DB) Key() string { return l.keys.public }

// Batch returns the records after a seq, up to about fill bytes of them. If the log ends
// before that seq, the batch has no records, and its signed head is that of the log's end.
func (l *DB) Batch(after int64, fill int) (b Batch, err error) {
	err = l.View(func(tx *bolt.Tx) error {
		b.From.Size = after
		if pruned := prunedEdge(tx); pruned.Size > after {
			b.From = pruned
		}
		b.To = min(b.From.Size, Size(tx))
		cursor := store.Records.In(tx).Cursor()
		for key, leaf := cursor.Seek(store.Key(uint64(b.To + 1))); key != nil && (b.Lines == nil || len(b.Lines)+len(leaf) < fill); key, leaf = cursor.Next() {
			if err := store.Records.CheckRow(leaf); err != nil { // the hub would take it for tampering
				return err
			}
			b.Lines, b.To = append(append(b.Lines, leaf...), '\n'), b.To+1
		}
		root, err := tlog.TreeHash(b.To, hashesIn(tx))
		if err == nil {
			b.SignedHead, err = l.keys.sign(tlog.Tree{N: b.To, Hash: root})
		}
		return err
	})
	return b, err
}

// ErrDiverged marks a batch that is properly signed, but does not continue the records that the copy holds.
var ErrDiverged = errors.New("does not extend the copy")

// Extend checks a batch that starts at the edge of a copy, and returns the copy's edge with it.
func (e Edge) Extend(b Batch, key string) (Edge, error) {
	head, err := openSignedHead(b.SignedHead, key)
	if err != nil {
		return e, fmt.Errorf("the checkpoint: %w", err)
	}
	if head.N < e.Size {
		return e, fmt.Errorf("the log %w: it was cut to %d records, and had %d", ErrDiverged, head.N, e.Size)
	}
	next := Edge{e.Size, slices.Clone(e.Roots)}
	for line := range bytes.Lines(b.Lines) {
		leaf, whole := bytes.CutSuffix(line, []byte("\n"))
		next.add(leaf)
		if !whole || !hasSeq(leaf, next.Size) {
			return e, fmt.Errorf("the log %w: record %d is missing", ErrDiverged, next.Size)
		}
	}
	if next.Size != head.N || next.Size > 0 && next.root() != head.Hash {
		return e, fmt.Errorf("the log %w: it was rewritten at or before record %d", ErrDiverged, next.Size)
	}
	return next, nil
}
