package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// made returns the pages in use of a new database, after change.
func made(t *testing.T, change func(*bolt.Tx) error) []byte {
	path := filepath.Join(t.TempDir(), "hutch.db")
	db := must(Open(path))
	var used int64
	check(errors.Join(db.Update(change), db.View(func(tx *bolt.Tx) error { used = tx.Size(); return nil }), db.Close()))
	return must(os.ReadFile(path))[:used]
}

// inspect opens and walks a file, which that must leave as it is.
func inspect(t *testing.T, content []byte) error {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hutch.db")
	check(os.WriteFile(path, content, 0o600))
	db, err := Open(path)
	if err == nil {
		err = errors.Join(Walk(db), db.Close())
	}
	if !bytes.Equal(must(os.ReadFile(path)), content) {
		t.Errorf("the file was changed (%v)", err)
	}
	return err
}

func TestANewerFormatIsRefused(t *testing.T) {
	err := inspect(t, made(t, func(tx *bolt.Tx) error { return Meta.Put(tx, "format", format+1) }))
	if !strings.Contains(fmt.Sprint(err), "upgrade hutch") {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsNamedAndTheFileIsKept(t *testing.T) {
	whole, page := made(t, func(tx *bolt.Tx) (err error) {
		for i := range 200 {
			err = errors.Join(err, Tasks.Put(tx, fmt.Sprint(i), strings.Repeat("task", 25)))
		}
		return err
	}), os.Getpagesize()
	check(inspect(t, whole))
	wantDamage := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "hutch.db is damaged") {
			t.Errorf("%s: got %v", what, err)
		}
	}
	wantDamage("all zeros", inspect(t, make([]byte, len(whole))))
	wantDamage("no bytes", inspect(t, nil))
	wantDamage("text", inspect(t, []byte("not a database")))
	for at := page; at < len(whole); at += page {
		wantDamage(fmt.Sprint("cut at ", at), inspect(t, whole[:at]))
		zeroed := bytes.Clone(whole)
		clear(zeroed[at:][:page])
		// A free page is not missed.
		if err := inspect(t, zeroed); err != nil || bytes.Contains(whole[at:][:page], []byte("tasktask")) {
			wantDamage(fmt.Sprint("zeros at ", at), err)
		}
	}
}

func TestASecondNodeIsToldWhatHoldsTheFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "hutch.db")
	defer must(Open(path)).Close()
	if _, err := Open(path); !strings.Contains(fmt.Sprint(err), "another process") {
		t.Errorf("got %v", err)
	}
}

func TestComplete(t *testing.T) {
	made(t, func(tx *bolt.Tx) error {
		check(errors.Join(Tasks.Put(tx, "ab1", 1), Tasks.Put(tx, "ab2", 2), Tasks.Put(tx, "cd3", 3)))
		for prefix, want := range map[string]string{"ab1": "ab1", "c": "cd3", "ab": "more than one", "b": "not found", "z": "not found", "": "not found"} {
			if id, err := Tasks.Complete(tx, prefix); id != want && !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%q: got %q, %v", prefix, id, err)
			}
		}
		return nil
	})
}
