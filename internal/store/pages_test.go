package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

// Past the end of the mapping lies other memory of the process, which ReleasePages would zero.
func TestAFileThatWasCutShortIsMappedInFull(t *testing.T) {
	path := filepath.Join(t.TempDir(), "hutch.db")
	db := must(Open(path))
	check(db.Update(func(tx *bolt.Tx) error { return Hashes.In(tx).Put([]byte("large"), make([]byte, 4<<20)) }))
	for range 4 { // the pages in use move back to the start of the file
		check(db.Update(func(tx *bolt.Tx) error {
			return errors.Join(Hashes.In(tx).Delete([]byte("large")), Meta.Put(tx, "format", format))
		}))
	}
	check(errors.Join(db.Close(), os.Truncate(path, 256<<10)))
	db = must(Open(path))
	defer db.Close()
	var start, end int64
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if strings.HasSuffix(line, path+"\n") {
			must(fmt.Sscanf(line, "%x-%x", &start, &end))
		}
	}
	check(db.View(func(tx *bolt.Tx) error {
		if tx.Size() < 4<<20 || end-start < tx.Size() {
			t.Errorf("%d of %d bytes are mapped", end-start, tx.Size())
		}
		return nil
	}))
}
