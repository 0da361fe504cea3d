package node_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// Statements for the fake guest's shell.
const (
	order   = "curl -d apples http://shop.test/orders" // a write, which prints "order N"
	block   = "curl http://shop.test/block"            // a read, which prints nothing and waits for shop.release
	forever = "sleep 99999"
)

// parkAtOnce is a setting under which a task that waits for approval is parked as soon as it is quiet.
const parkAtOnce = "approvals: {hold: 1ms}\n"

// shop is the upstream.
type shop struct {
	address  string
	hangUp   func() // on every client
	released chan struct{}

	mu     sync.Mutex
	bodies []string // of the orders
}

func newShop(t *testing.T) *shop {
	s := &shop{released: make(chan struct{})}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.address, s.hangUp = server.Listener.Addr().String(), server.CloseClientConnections
	return s
}

// ServeHTTP holds back its answer to a request that says "block" in its path or body.
func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	answer := ""
	if r.Method == http.MethodPost {
		s.mu.Lock()
		s.bodies = append(s.bodies, string(body))
		answer = fmt.Sprintln("order", len(s.bodies))
		s.mu.Unlock()
	}
	if r.URL.Path == "/block" || string(body) == "block" {
		select {
		case <-s.released:
		case <-r.Context().Done():
		}
	}
	fmt.Fprint(w, answer)
}

func (s *shop) release() { close(s.released) }

// orders is the body of each write that has arrived.
func (s *shop) orders() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.bodies, " ")
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s: %q is missing from %q", what, part, text)
	}
}

// words joins one word for each item.
func words[T any](items []T, word func(T) any) string {
	var all []string
	for _, item := range items {
		all = append(all, fmt.Sprint(word(item)))
	}
	return strings.Join(all, " ")
}

// await polls until look returns text that has want in it.
func (r *rig) await(what, want string, look func() string) {
	r.t.Helper()
	deadline := time.Now().Add(30 * time.Second)
	for got := look(); !strings.Contains(got, want); got = look() {
		if time.Now().After(deadline) {
			r.t.Fatalf("%s: still %q, want %q", what, got, want)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// awaitState takes a state and, if it matters, the start of the reason for it.
func (r *rig) awaitState(id string, state api.State, reason string) {
	r.t.Helper()
	r.await("the task's state", fmt.Sprint(state, ": ", reason), func() string {
		task := r.task(id)
		return fmt.Sprint(task.State, ": ", task.Reason)
	})
}

func (r *rig) awaitOutput(id, part string) {
	r.t.Helper()
	r.await("the task's output", part, func() string { return r.log(id, api.Stdout) })
}

// awaitPending returns the task's only proposal, once that is pending.
func (r *rig) awaitPending(id string) api.Proposal {
	r.t.Helper()
	r.await("the task's proposals", "[pending]", func() string { return "[" + r.proposalStates(id) + "]" })
	return r.proposals(id)[0]
}

func (r *rig) proposalStates(id string) string {
	r.t.Helper()
	return words(r.proposals(id), func(p api.Proposal) any { return p.State })
}

// wantEnd waits for a task to end in the state, and checks its exit code and all its output.
func (r *rig) wantEnd(id string, state api.State, code int, output string) {
	r.t.Helper()
	r.awaitState(id, state, "")
	equal(r.t, "the exit code", *r.task(id).ExitCode, code)
	equal(r.t, "the output", r.log(id, api.Stdout), output)
}

func (r *rig) steps(id string) string {
	r.t.Helper()
	return words(r.task(id).Steps, func(step api.Step) any { return step.State })
}

// history is the states that the audit log has for a task, in order.
func (r *rig) history(id string) string {
	r.t.Helper()
	return words(r.audited(id, audit.Task), func(record audit.Record) any { return record.State })
}

func (r *rig) audited(id string, kind audit.Kind) []audit.Record {
	r.t.Helper()
	records := slices.DeleteFunc(r.records(id), func(record audit.Record) bool { return record.Kind != kind })
	slices.Reverse(records)
	return records
}

// copyFolder is os.CopyFS for a folder in use: it keeps the modes, and passes over a file that is removed meanwhile.
func copyFolder(to, from string) error {
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		target := to + strings.TrimPrefix(path, from)
		if err == nil && info.IsDir() {
			return os.MkdirAll(target, info.Mode())
		}
		var content []byte
		if err == nil {
			content, err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		return os.WriteFile(target, content, info.Mode())
	})
}
