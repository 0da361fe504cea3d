package link

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/report"
)

// InFleet reports whether the node in dir has a membership, even one that cannot be read.
func InFleet(dir home.Dir) bool {
	_, err := os.Lstat(membershipFile(dir).Path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Unreported reports whether the hub may still lack something of a task, or of its proposals.
func Unreported(tx *bolt.Tx, task string) bool {
	var stored state
	if store.Meta.Get(tx, stateKey, &stored) != nil || stored.Fed < audit.Size(tx) {
		return true // the link is not open, so the outbox is behind
	}
	posted := func(id string) bool {
		return slices.ContainsFunc(byUrgency, func(kind report.Kind) bool { return outbox.In(tx).Get([]byte(keyOf(kind, id))) != nil })
	}
	cursor, prefix := store.Writes.In(tx).Cursor(), []byte(task+"/")
	for key, proposal := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, proposal = cursor.Next() {
		if posted(string(proposal)) {
			return true
		}
	}
	return posted(task)
}

// Held is how many audit records the hub is known to have.
func Held(tx *bolt.Tx) int64 {
	var stored state
	_ = store.Meta.Get(tx, stateKey, &stored) // absent until the link has been open
	return stored.Held
}
