package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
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

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func openDB(t *testing.T, dir string) *bolt.DB {
	db := must(store.Open(filepath.Join(dir, "hutch.db")))
	db.NoSync = true
	t.Cleanup(func() { db.Close() })
	return db
}

func openLog(t *testing.T, dir string) *DB { return must(Open(openDB(t, dir), dir, "a node")) }

func stop(l *DB) { check(errors.Join(l.Close(), l.db.Close())) }

func read(i int) Record {
	return Record{Kind: Request, Method: "GET", URL: fmt.Sprintf("https://a.test/%d?a&b", i)}
}

// export returns the seal and the records, one a line.
func export(l *DB) []string {
	seal := must(l.Seal())
	lines := []string{string(must(json.Marshal(seal)))}
	check(l.Each(0, seal.Size, func(record []byte) error {
		lines = append(lines, string(record))
		return nil
	}))
	return lines
}

func verify(lines []string, key string, kept ...string) error {
	_, err := Verify(strings.NewReader(strings.Join(lines, "\n")), key, kept...)
	return err
}

// wantKinds also verifies the log.
func wantKinds(t *testing.T, l *DB, want string) {
	t.Helper()
	lines := export(l)
	var kinds []Kind
	for _, line := range lines[1:] {
		var r Record
		check(json.Unmarshal([]byte(line), &r))
		kinds = append(kinds, r.Kind)
	}
	if err := verify(lines, ""); fmt.Sprint(kinds) != want || err != nil {
		t.Errorf("the log has %v (%v), want %s", kinds, err, want)
	}
}

// onDisk counts the transactions and the records that were committed.
func onDisk(l *DB) (commits int, records int64) {
	check(l.View(func(tx *bolt.Tx) error { commits, records = tx.ID(), Size(tx); return nil }))
	return commits, records
}

func TestReadsAreCommittedTogetherAndAnIdleLogWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLog(t, t.TempDir())
		before, _ := onDisk(l)
		for i := range 100 {
			l.Queue(read(i))
			time.Sleep(time.Millisecond)
		}
		for _, pause := range []time.Duration{150 * time.Millisecond, time.Hour} {
			time.Sleep(pause)
			synctest.Wait()
			if commits, records := onDisk(l); commits != before+1 || records != 101 {
				t.Errorf("after %v: %d commits, %d records", pause, commits-before, records)
			}
		}
	})
}

func TestReadsWaitWhileCommitsAreBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLog(t, t.TempDir())
		for i := range maxPending {
			l.Queue(read(i))
		}
		impatient, cancel := context.WithTimeout(t.Context(), groupDelay/2)
		defer cancel()
		wantError(t, l.Admit(impatient), "deadline")
		check(l.Admit(t.Context()))
		if _, records := onDisk(l); records != maxPending+1 {
			t.Errorf("admitted with %d records on disk", records)
		}
	})
}

func TestAChangeAndItsRecordGoTogether(t *testing.T) {
	l := openLog(t, t.TempDir())
	l.Queue(read(1))
	wantError(t, l.Commit(func(tx *Tx) error {
		tx.Record(Record{Kind: Decision})
		return errors.Join(store.Tasks.Put(tx.Tx, "a", 1), errors.New("refused"))
	}), "refused")
	wantError(t, l.View(func(tx *bolt.Tx) error { return store.Tasks.Get(tx, "a", new(int)) }), "not found")
	check(errors.Join(l.Err(), l.Append(Record{Kind: Send})))
	wantKinds(t, l, "[node request send]")
}

func TestConcurrentRecordsAreEachKeptOnce(t *testing.T) {
	l := openLog(t, t.TempDir())
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 50 {
				l.Queue(read(100*writer + i))
				check(l.Append(read(100*writer + 50 + i)))
			}
		})
	}
	writers.Wait()
	lines := export(l)
	check(verify(lines, ""))
	all := strings.Join(lines, "\n")
	for i := range 400 {
		if count := strings.Count(all, read(i).URL); count != 1 {
			t.Errorf("record %d is there %d times", i, count)
		}
	}
}

func TestAFullDiskRefusesUntilThereIsRoom(t *testing.T) {
	l := openLog(t, t.TempDir())
	limit := func(size int) { check(l.db.Update(func(*bolt.Tx) error { l.db.MaxSize = size; return nil })) }
	limit(512 << 10)
	for range 120 {
		l.Queue(Record{Kind: Request, Detail: strings.Repeat("x", 8000)})
	}
	wantError(t, l.Append(Record{Kind: Send}), "free some space")
	wantError(t, l.Admit(t.Context()), "nothing is allowed")
	wantError(t, l.Err(), "cannot be written")
	limit(0)
	check(errors.Join(l.Admit(t.Context()), l.Err()))
	wantKinds(t, l, "[node"+strings.Repeat(" request", 120)+"]")
}

func TestACrashLeavesAGapRecord(t *testing.T) {
	dir := t.TempDir()
	stop(openLog(t, dir))
	l := openLog(t, dir)
	check(l.db.Close())
	l.Queue(read(1))
	wantKinds(t, openLog(t, dir), "[node node node request gap node]")
}

func TestAnOlderCopyOfTheDatabaseIsRefused(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "hutch.db")
	l := openLog(t, dir)
	older := must(os.ReadFile(path))
	check(errors.Join(l.Append(read(1)), l.db.Close()))
	head := must(os.ReadFile(filepath.Join(dir, HeadFile)))
	check(os.WriteFile(path, older, 0o600))
	db := openDB(t, dir)
	_, err := Open(db, dir, "a node")
	wantError(t, err, "its log ends at record 1 of 2")

	// One that has gone another way since is no better.
	check(os.Remove(filepath.Join(dir, HeadFile)))
	check(errors.Join(must(Open(db, dir, "a node")).Append(read(2), read(3)), os.WriteFile(filepath.Join(dir, HeadFile), head, 0o600)))
	_, err = Open(db, dir, "a node")
	wantError(t, err, "its log differs at or before record 2")
}

func TestAUsedLogGetsNoNewKey(t *testing.T) {
	dir := t.TempDir()
	stop(openLog(t, dir))
	check(os.Remove(filepath.Join(dir, "audit.key")))
	_, err := Open(openDB(t, dir), dir, "a node")
	wantError(t, err, "put it back")
}

func TestDamageShowsAtTheStartAfterACrash(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "hutch.db")
	l := openLog(t, dir)
	var records []Record
	for i := range 200 {
		records = append(records, read(i))
	}
	check(errors.Join(l.Append(records...), l.db.Close()))
	content, page := must(os.ReadFile(path)), os.Getpagesize()
	clear(content[bytes.Index(content, []byte(read(50).URL))/page*page:][:page])
	check(os.WriteFile(path, content, 0o600))

	_, err := Open(openDB(t, dir), dir, "a node")
	wantError(t, err, "is damaged")
	if !bytes.Equal(must(os.ReadFile(path)), content) {
		t.Error("the damaged file was changed")
	}
}
