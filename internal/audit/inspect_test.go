package audit

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

// crashedLog leaves a log that is too long for store.CheckTail to read whole.
func crashedLog(t *testing.T) (dir string) {
	dir = t.TempDir()
	l := openLog(t, dir)
	var records []Record
	for i := range 3000 {
		records = append(records, read(i))
	}
	check(errors.Join(l.Append(records...), l.db.Close()))
	return dir
}

func TestOldDamageShowsSoonAfterTheStartAndStopsTheNext(t *testing.T) {
	dir := crashedLog(t)
	path := filepath.Join(dir, "hutch.db")
	content, page := must(os.ReadFile(path)), os.Getpagesize()
	clear(content[bytes.Index(content, []byte(read(1500).URL))/page*page:][:page])
	check(os.WriteFile(path, content, 0o600))

	l := openLog(t, dir)
	l.inspecting.Wait()
	wantError(t, l.Admit(t.Context()), "is damaged")
	wantError(t, l.Close(), "is damaged")
	check(l.db.Close())
	_, err := Open(openDB(t, dir), dir, "a node")
	wantError(t, err, "is damaged")
}

func TestASoundLogIsInspectedOnce(t *testing.T) {
	l := openLog(t, crashedLog(t))
	l.inspecting.Wait()
	unchecked := true
	check(errors.Join(l.Err(), l.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, uncheckedKey, &unchecked) })))
	if unchecked {
		t.Error("the next crash would have the whole file read before the start")
	}
}
