package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// propose adds a pending write.
func (n standstill) propose(task, path string) *approval.Entry {
	n.t.Helper()
	e := &approval.Entry{Proposal: api.Proposal{Task: task, Method: "POST", URL: "https://a.test/" + path, Digest: path, Approvers: 1}}
	e.SetPreview(strings.Repeat("a line of the preview\n", 500), "") // it spans pages
	stored, err := n.Proposals.Add(e, nil, time.Hour, approval.Limits{Task: 100, Node: 1000})
	n.must(err)
	return stored
}

// copyHome is the folder as a crash would leave it now.
func (n standstill) copyHome() home.Dir {
	dir := home.Dir(n.t.TempDir())
	n.must(exec.Command("cp", "-a", string(n.home)+"/.", string(dir)).Run())
	return dir
}

func (n standstill) verifyLog() {
	n.t.Helper()
	seal, err := n.DB.Seal()
	n.must(err)
	export, _ := json.Marshal(seal)
	n.must(n.DB.Each(seal.Pruned.Size, seal.Size, func(record []byte) error {
		export = append(append(export, '\n'), record...)
		return nil
	}))
	_, err = audit.Verify(bytes.NewReader(export), n.DB.Key())
	n.must(err)
}

func (n standstill) problem(part string) bool {
	return slices.ContainsFunc(n.Problems(), func(problem string) bool { return strings.Contains(problem, part) })
}

// whileSending returns a node with some history, whose last commit is the intent to send a write.
func whileSending(t *testing.T) (n standstill, sending, pending string) {
	n = newStandstill(t, "")
	n.addWatch()
	for i := range 6 {
		n.finish(fmt.Sprint("ended-", i))
	}
	n.must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Request, URL: "https://a.test/"}}, 100)...))
	n.queue("writer", 0)
	pending = n.propose("writer", "pending").ID
	e := n.propose("writer", "sending")
	e, err := n.Proposals.Decide(e.Decide(api.Approve, ""), "ann")
	n.must(errors.Join(err, n.Proposals.Claim(e)))
	return n, e.ID, pending
}

func TestAnyPageCanBeZeroed(t *testing.T) {
	original, sending, pending := whileSending(t)
	before, err := original.List(everyone, 100)
	original.must(err)
	var used int
	original.must(original.DB.View(func(tx *bolt.Tx) error { used = int(tx.Size()); return nil }))
	outcomes, pageSize := map[string]int{}, original.db.Info().PageSize
	for start := 0; start < used; start += pageSize {
		t.Run(fmt.Sprint("page ", start/pageSize), func(t *testing.T) {
			dir := standstill{original.Node, t}.copyHome()
			content, _ := os.ReadFile(dir.Path(databaseFile))
			lost := string(content[start:][:pageSize])
			clear(content[start:][:pageSize])
			original.must(os.WriteFile(dir.Path(databaseFile), content, 0o600))

			n := openStandstill(t, dir)
			n.must(store.Check(dir.Path(databaseFile)))
			n.verifyLog()
			if e, err := n.Proposals.Get(sending); !errors.Is(err, store.ErrNotFound) && (err != nil || e.State != api.Unknown) {
				t.Errorf("the write that was being sent is %+v: %v", e, err)
			}
			tasks, err := n.List(everyone, 100)
			n.must(err)
			kept, _ := os.ReadFile(dir.Path("damaged-1", databaseFile))
			waiting, _ := n.Proposals.Get(pending)
			switch {
			case kept == nil:
				outcomes["harmless"]++
			case !bytes.Equal(kept, content) || !n.problem("has repaired its database"):
				t.Errorf("the damaged file is not kept as it was, or is not named in %q", n.Problems())
			case waiting != nil && waiting.State == api.Pending:
				outcomes["only the log"]++
			default:
				outcomes["a new epoch"]++
				for _, task := range before {
					if _, err := n.job(task.ID); err != nil && !strings.Contains(lost, `"id":"`+task.ID) {
						t.Errorf("task %s was not in that page, and is not salvaged", task.ID)
					}
				}
				if len(n.live) > 0 {
					t.Errorf("%d tasks go on", len(n.live))
				}
				return
			}
			if len(tasks) != len(before) || len(n.live) != 2 || n.only().Restored || waiting.State != api.Pending {
				t.Errorf("nothing but records was lost, yet there are %d tasks, %d of them live, and %+v", len(tasks), len(n.live), n.only())
			}
			n.finish("afterwards")
		})
	}
	if len(outcomes) != 3 {
		t.Errorf("the pages did not bring each outcome: %v", outcomes)
	}
	t.Log(outcomes)
}

func TestADatabaseThatIsEmptyMissingOrOlderIsNoticed(t *testing.T) {
	for name, harm := range map[string]func(path string, older []byte) error{
		"empty":   func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"cut":     func(path string, _ []byte) error { return os.Truncate(path, 5*4096) },
		"missing": func(path string, _ []byte) error { return os.Remove(path) },
		"older":   func(path string, older []byte) error { return os.WriteFile(path, older, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newStandstill(t, "")
			n.queue("writer", 0)
			e := n.propose("writer", "order")
			older, _ := os.ReadFile(n.home.Path(databaseFile))
			e, err := n.Proposals.Decide(e.Decide(api.Approve, ""), "ann")
			n.must(errors.Join(err, n.Proposals.Claim(e)))
			n.queue("later", 10)
			dir, key := n.copyHome(), n.DB.Key()
			n.must(harm(dir.Path(databaseFile), older))

			n = openStandstill(t, dir)
			n.verifyLog()
			if !n.problem("has repaired its database") || n.records(`"repaired"`) != 1 || n.DB.Key() != key || len(n.live) > 0 {
				t.Errorf("problems %q, with %d live tasks", n.Problems(), len(n.live))
			}
			if e, err := n.Proposals.Get(e.ID); name == "older" && (err != nil || e.State != api.Unknown) {
				t.Errorf("the write that was sent is %+v: %v", e, err)
			}
			if _, err := os.Stat(dir.Path("damaged-1", "tasks", "later", inputsFile)); err != nil && !n.has("later") {
				t.Errorf("the files of a lost task are not set aside: %v", err)
			}
			n.must(n.Close())
			if n = openStandstill(t, dir); n.records(`"repaired"`) != 1 {
				t.Error("the next start repaired it again")
			}
		})
	}
}

func TestADamagedKeyOrHeadCostsNothing(t *testing.T) {
	for _, name := range []string{"audit.key", audit.HeadFile, "audit.journal"} {
		n := newStandstill(t, "")
		n.queue("live", 0)
		dir, key := n.copyHome(), n.DB.Key()
		n.must(os.WriteFile(dir.Path(name), make([]byte, 200), 0o600))
		if n = openStandstill(t, dir); n.DB.Key() != key || len(n.live) != 1 || n.problem("repaired") {
			t.Errorf("%s: problems %q, with %d live tasks", name, n.Problems(), len(n.live))
		}
	}
}

func TestAnEndThatCannotBeStoredIsRetried(t *testing.T) {
	n := newStandstill(t, "")
	s := hourly("counter")
	s.Spec.Every, s.Spec.State = 0, units.MiB
	first, err := n.Submit(t.Context(), ann, s, strings.NewReader(""))
	n.must(err)
	second, err := n.Submit(t.Context(), ann, s, strings.NewReader(""))
	n.must(err)
	ready := func() []*job {
		open := &openProposals{book: n.Proposals}
		n.must(open.refresh())
		return n.ready(open)
	}

	n.DB.InEveryCommit(func(*bolt.Tx, []audit.Record) error { return syscall.ENOSPC })
	if err := n.end(n.live[first.ID], api.Succeeded, 0, "", ""); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the end was stored: %v", err)
	}
	if found, _, _ := n.Find(first.ID, everyone); found.State.Ended() || !strings.Contains(found.Reason, "no space") || len(ready()) > 0 {
		t.Errorf("meanwhile the task is %s (%s), and %d can start", found.State, found.Reason, len(ready()))
	}
	if !n.problem("cannot yet store what became of 1 tasks") {
		t.Errorf("problems: %q", n.Problems())
	}

	n.DB.InEveryCommit(nil)
	n.storeUnsaved()
	if found, _, _ := n.Find(first.ID, everyone); found.State != api.Succeeded || len(ready()) != 1 || ready()[0].ID != second.ID || n.problem("store") {
		t.Errorf("in the end the task is %s, and %d can start: %q", found.State, len(ready()), n.Problems())
	}
}
