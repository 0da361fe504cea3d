package link

import (
	"path/filepath"
	"testing"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
)

func TestAPieceIsKeptOnlyWhileItsCommandWaits(t *testing.T) {
	dir := t.TempDir()
	db, err := store.Open(filepath.Join(dir, "hutch.db"))
	if err != nil {
		t.Fatal(err)
	}
	log, err := audit.Open(db, dir, "pi-1")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	l := &Link{log: log, blobs: blobs(t.TempDir())}
	data := *message.BlobOf([]byte("two pieces"))
	c := pendingCommand{Message: message.Message{ID: "1", Kind: message.KindDispatch, Data: &data}}

	l.takeData(&c, 0, ack{data: []byte("bad")})
	if held := l.blobs.size(data); held != 0 {
		t.Errorf("%d bytes are kept for a command that has its answer", held)
	}
	if err := log.Commit(func(tx *audit.Tx) error { return accepted.Put(tx.Tx, "1", c) }); err != nil {
		t.Fatal(err)
	}
	l.takeData(&c, 0, ack{data: []byte("two")})
	if held := l.blobs.size(data); held != 3 {
		t.Errorf("%d bytes are kept for a command that waits, want 3", held)
	}
}
