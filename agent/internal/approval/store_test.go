package approval

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

const day = 24 * time.Hour

var today = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

// fixture is a Store on disk, with a date that the test sets.
type fixture struct {
	*Store
	t    *testing.T
	date atomic.Int64
}

func newFixture(t *testing.T, date time.Time) *fixture {
	dir := t.TempDir()
	db, err := store.Open(filepath.Join(dir, "db"))
	must(t, err)
	t.Cleanup(func() { db.Close() })
	log, err := audit.Open(db, dir, "node.test")
	must(t, err)
	f := &fixture{t: t, Store: &Store{db: log, dir: filepath.Join(dir, "proposals")}}
	f.restart(date)
	return f
}

func (f *fixture) restart(date time.Time) {
	f.t.Helper()
	f.setDate(date)
	var err error
	f.Store, err = Open(f.db, f.dir, func() time.Time { return time.Unix(f.date.Load(), 0) })
	must(f.t, err)
}

func (f *fixture) setDate(date time.Time) { f.date.Store(date.Unix()) }

// runFor adds to the running time. The Store must not be running.
func (f *fixture) runFor(d time.Duration) { f.clock.started -= d }

func (f *fixture) add(body string, approvers int) (*Entry, error) {
	file, err := f.Spool()
	must(f.t, err)
	defer file.Discard()
	_, err = file.WriteString(body)
	must(f.t, err)
	e := &Entry{Proposal: api.Proposal{
		Task: "task", Node: "node.test", Method: "POST", URL: "https://shop.test/", BodySize: int64(len(body)), Approvers: approvers,
	}}
	sum := sha256.Sum256([]byte(body))
	e.Digest = api.WriteDigest(e.Method, e.URL, e.Header, "", sum[:])
	e.SetPreview("a preview", "an effect")
	return f.Add(e, file, day, Limits{Task: 3, Node: 1000})
}

func (f *fixture) propose(body string, approvers int) *Entry {
	f.t.Helper()
	e, err := f.add(body, approvers)
	must(f.t, err)
	return e
}

// want returns the proposal as it is stored.
func (f *fixture) want(e *Entry, state api.ProposalState) *Entry {
	f.t.Helper()
	stored, err := f.Get(e.ID)
	must(f.t, err)
	if stored.State != state {
		f.t.Fatalf("the proposal is %s (%s), not %s", stored.State, stored.Reason, state)
	}
	return stored
}

func (f *fixture) await(e *Entry, done func(*Entry) bool) *Entry {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	stored, err := f.Await(ctx, e.ID, done)
	must(f.t, err)
	return stored
}

func is(state api.ProposalState) func(*Entry) bool {
	return func(e *Entry) bool { return e.State == state }
}

func (f *fixture) decide(e *Entry, verdict api.Verdict, principal string) {
	f.t.Helper()
	_, err := f.Decide(e.Decide(verdict, ""), principal)
	must(f.t, err)
}

func (f *fixture) refuses(d api.Decision, principal, why string) {
	f.t.Helper()
	if _, err := f.Decide(d, principal); !errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), why) {
		f.t.Fatalf("got %v, want a conflict that says %q", err, why)
	}
}

// fakeSender counts what it sends. Without its functions, all goes well.
type fakeSender struct {
	prepare func() error
	reply   func() (*http.Response, error)
	sent    atomic.Int32
}

func (c *fakeSender) Prepare(context.Context, *Entry, *io.SectionReader) (Delivery, error) {
	if c.prepare != nil {
		return c, c.prepare()
	}
	return c, nil
}

func (c *fakeSender) Send() (*http.Response, error) {
	c.sent.Add(1)
	if c.reply != nil {
		return c.reply()
	}
	return &http.Response{StatusCode: http.StatusCreated, ContentLength: 4, Body: io.NopCloser(strings.NewReader("done"))}, nil
}

func (c *fakeSender) Close() {}

func (c *fakeSender) CheckPlan(context.Context, *Entry, []plan.Request) error { return nil }

func (f *fixture) run(c *fakeSender) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	proposals := f.Store
	running.Go(func() { proposals.Run(ctx, c) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestOneWriteIsOneProposal(t *testing.T) {
	f := newFixture(t, today)
	equal(t, "the proposal of a retry", f.propose("a", 1).ID, f.propose("a", 1).ID)
	f.propose("b", 1)
	f.propose("c", 1)
	_, err := f.add("d", 1)
	equal(t, "one past the limit is refused", errors.Is(err, ErrTooMany), true)
	files, _ := filepath.Glob(f.dir + "/*.*")
	spooled, _ := filepath.Glob(f.dir + "/spool/*")
	files = append(files, spooled...)
	equal(t, "stored bodies", len(files), 3)
}
