package audit

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"
)

func records(l *DB, kind Kind) (found []Record) {
	check(Read(strings.NewReader(strings.Join(export(l), "\n")), func(Seal) error { return nil }, func(r Record, _ []byte) error {
		if r.Kind == kind {
			found = append(found, r)
		}
		return nil
	}))
	return found
}

func begin(t *testing.T, l *DB, task string, i int) (finish func()) {
	r := read(i)
	r.Task, r.Rule = task, "read: https://"+task+".test/**"
	open := must(l.Begin(t.Context(), r, false))
	r.Status = 200
	return func() { open.Finish(r) }
}

func TestEachReadOutlastsACrashOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := openLog(t, dir)
		begin(t, l, "a", 1)
		begin(t, l, "a", 2)()
		check(l.Append()) // which passes over the first
		begin(t, l, "a", 3)()
		for range 2 {
			check(l.db.Close())
			l = openLog(t, dir)
		}
		var got []string
		for _, r := range records(l, Request) {
			got = append(got, fmt.Sprint(r.URL, " ", r.Status))
		}
		if want := []string{read(2).URL + " 200", read(1).URL + " 0", read(3).URL + " 0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		time.Sleep(time.Second) // the timer of the first log ends
	})
}

func TestASlowReadIsOnDiskInTimeAndItsReplyFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := openLog(t, t.TempDir())
		begin(t, l, "a", 1)()
		time.Sleep(100 * time.Millisecond)
		finish := begin(t, l, "a", 2)
		time.Sleep(250 * time.Millisecond)
		if _, onDisk := onDisk(l); onDisk != 3 {
			t.Errorf("%d records are on disk", onDisk)
		}
		finish()
		requests, replies := records(l, Request), records(l, Reply)
		if requests[0].Status != 200 || len(replies) != 1 || replies[0].Status != 200 || replies[0].Request != requests[1].Seq {
			t.Errorf("requests %+v, replies %+v", requests, replies)
		}
		time.Sleep(time.Second)
	})
}

func TestAfterAPowerCutTheGapNamesTheGrantsInUse(t *testing.T) {
	dir := t.TempDir()
	l := openLog(t, dir)
	begin(t, l, "ended", 1)()
	begin(t, l, "committed", 2)()
	l.EndReads("ended")
	check(l.Append())
	begin(t, l, "new", 3)() // a first use, which syncs the journal
	synced := must(os.ReadFile(filepath.Join(dir, journalFile)))
	check(l.db.Close())
	begin(t, l, "committed", 4)()
	check(os.WriteFile(filepath.Join(dir, journalFile), synced, 0o600))

	gaps := records(openLog(t, dir), Gap)
	want := `250 ms may be missing, by task committed under "read: https://committed.test/**", task new under "read: https://new.test/**"`
	if len(gaps) != 1 || !strings.HasSuffix(gaps[0].Detail, want) {
		t.Errorf("got %+v", gaps)
	}
}

func TestTheJournalGoesRoundWithoutLosingALine(t *testing.T) {
	dir := t.TempDir()
	j, _, err := openJournal(dir, journalMark{})
	check(err)
	var positions []int64
	for i, oldest := 0, int64(-1); i < 1000; i++ {
		positions = append(positions, must(j.append(must(encode(Record{Status: i, Detail: strings.Repeat("x", 10_000)})), oldest)))
		oldest = positions[max(i-99, 0)]
	}
	_, found, err := openJournal(dir, journalMark{Before: positions[900]})
	if err != nil || len(found) != 100 || found[0].Status != 900 || found[99].Status != 999 {
		t.Errorf("%d records are found: %v", len(found), err)
	}
	if _, err := j.append([]byte("{}"), positions[0]); !errors.Is(err, errJournalFull) {
		t.Errorf("a line that is still needed: %v", err)
	}
}

func TestARefusalKeepsTheStartAndTheDigestOfALongURL(t *testing.T) {
	l := openLog(t, t.TempDir())
	url := "https://a.test/" + strings.Repeat("x", 16_000)
	l.Queue(Record{Kind: Request, Verdict: "deny", URL: url})
	l.Queue(Record{Kind: Request, Verdict: "read", URL: url})
	got := records(l, Request)
	if want := fmt.Sprintf("%s… (16015 bytes, sha256:%x)", url[:512], sha256.Sum256([]byte(url))); got[0].URL != want || got[1].URL != url {
		t.Errorf("got %.700s", got[0].URL)
	}
}

func TestDamageThatShowsWhileTheNodeRunsStopsEveryCommit(t *testing.T) {
	dir := crashedLog(t)
	stop(openLog(t, dir))
	l := openLog(t, dir)
	l.inspecting.Wait()
	wantError(t, l.View(func(*bolt.Tx) error { panic("a bug") }), "a bug")
	for committed := l.Committed(); l.Damage() != nil; committed = l.Committed() {
		<-committed
	}
	check(l.Admit(t.Context()))

	content, page := must(os.ReadFile(l.path)), os.Getpagesize()
	file := must(os.OpenFile(l.path, os.O_WRONLY, 0))
	must(file.WriteAt(make([]byte, page), int64(bytes.Index(content, []byte(read(1500).URL))/page*page)))
	check(file.Close())
	wantError(t, l.Each(0, 3000, func([]byte) error { return nil }), "is damaged")
	<-l.Damaged()
	wantError(t, l.Append(), "is damaged")
}
