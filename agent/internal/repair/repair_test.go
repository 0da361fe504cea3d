package repair_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

// copyHome is the folder as a crash would leave it now.
func copyHome(n nodetest.Node) home.Dir {
	dir := home.Dir(n.T.TempDir())
	n.Must(exec.Command("cp", "-a", string(n.Home)+"/.", string(dir)).Run())
	return dir
}

func verifyLog(n nodetest.Node) {
	n.T.Helper()
	seal, err := n.DB.Seal()
	n.Must(err)
	export, _ := json.Marshal(seal)
	n.Must(n.DB.Each(seal.Pruned.Size, seal.Size, func(record []byte) error {
		export = append(append(export, '\n'), record...)
		return nil
	}))
	_, err = audit.Verify(bytes.NewReader(export), n.DB.Key())
	n.Must(err)
}

// whileSending returns a node with some history, whose last commit is the intent to send a write.
func whileSending(t *testing.T) (n nodetest.Node, sending, pending string) {
	n = nodetest.New(t, "")
	n.AddWatch()
	for i := range 6 {
		n.Finish(fmt.Sprint("ended-", i))
	}
	n.Must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Request, URL: "https://a.test/"}}, 100)...))
	n.Add("writer", 0)
	pending = n.Propose("writer", "pending").ID
	e := n.Propose("writer", "sending")
	e, err := n.Proposals.Decide(e.Decide(api.Approve, ""), "ann")
	n.Must(errors.Join(err, n.Proposals.Claim(e)))
	return n, e.ID, pending
}

func TestAnyPageCanBeZeroed(t *testing.T) {
	original, sending, pending := whileSending(t)
	before, err := original.Tasks.List(taskstore.Everyone, 100)
	original.Must(err)
	var used, pageSize int
	original.Must(original.DB.View(func(tx *bolt.Tx) error { used, pageSize = int(tx.Size()), tx.DB().Info().PageSize; return nil }))
	outcomes := map[string]int{}
	for start := 0; start < used; start += pageSize {
		t.Run(fmt.Sprint("page ", start/pageSize), func(t *testing.T) {
			dir := copyHome(nodetest.Node{Node: original.Node, T: t})
			content, _ := os.ReadFile(dir.Path(repair.DatabaseFile))
			lost := string(content[start:][:pageSize])
			clear(content[start:][:pageSize])
			original.Must(os.WriteFile(dir.Path(repair.DatabaseFile), content, 0o600))

			n := nodetest.Open(t, dir)
			n.Must(store.Check(dir.Path(repair.DatabaseFile)))
			verifyLog(n)
			if e, err := n.Proposals.Get(sending); !errors.Is(err, store.ErrNotFound) && (err != nil || e.State != api.Unknown) {
				t.Errorf("the write that was being sent is %+v: %v", e, err)
			}
			tasks, err := n.Tasks.List(taskstore.Everyone, 100)
			n.Must(err)
			kept, _ := os.ReadFile(dir.Path("damaged-1", repair.DatabaseFile))
			waiting, _ := n.Proposals.Get(pending)
			switch {
			case kept == nil:
				outcomes["harmless"]++
			case !bytes.Equal(kept, content) || !n.Problem("has repaired its database"):
				t.Errorf("the damaged file is not kept as it was, or is not named in %q", n.Health.Problems())
			case waiting != nil && waiting.State == api.Pending:
				outcomes["only the log"]++
			default:
				outcomes["a new epoch"]++
				for _, task := range before {
					if _, err := n.Tasks.Get(task.ID); err != nil && !strings.Contains(lost, `"id":"`+task.ID) {
						t.Errorf("task %s was not in that page, and is not salvaged", task.ID)
					}
				}
				if n.Tasks.Count(taskstore.All) > 0 {
					t.Errorf("%d tasks go on", n.Tasks.Count(taskstore.All))
				}
				return
			}
			if len(tasks) != len(before) || n.Tasks.Count(taskstore.All) != 2 || n.Only().Restored || waiting.State != api.Pending {
				t.Errorf("nothing but records was lost, yet there are %d tasks, %d of them live, and %+v",
					len(tasks), n.Tasks.Count(taskstore.All), n.Only())
			}
			n.Finish("afterwards")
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
			n := nodetest.New(t, "")
			n.Add("writer", 0)
			e := n.Propose("writer", "order")
			older, _ := os.ReadFile(n.Home.Path(repair.DatabaseFile))
			e, err := n.Proposals.Decide(e.Decide(api.Approve, ""), "ann")
			n.Must(errors.Join(err, n.Proposals.Claim(e)))
			n.Add("later", 10)
			dir, key := copyHome(n), n.DB.Key()
			n.Must(harm(dir.Path(repair.DatabaseFile), older))

			n = nodetest.Open(t, dir)
			verifyLog(n)
			if !n.Problem("has repaired its database") || n.Records(`"repaired"`) != 1 || n.DB.Key() != key || n.Tasks.Count(taskstore.All) > 0 {
				t.Errorf("problems %q, with %d live tasks", n.Health.Problems(), n.Tasks.Count(taskstore.All))
			}
			if e, err := n.Proposals.Get(e.ID); name == "older" && (err != nil || e.State != api.Unknown) {
				t.Errorf("the write that was sent is %+v: %v", e, err)
			}
			if _, err := os.Stat(dir.Path("damaged-1", "tasks", "later", taskstore.InputsFile)); err != nil && !n.Has("later") {
				t.Errorf("the files of a lost task are not set aside: %v", err)
			}
			n.Must(n.Close())
			if n = nodetest.Open(t, dir); n.Records(`"repaired"`) != 1 {
				t.Error("the next start repaired it again")
			}
		})
	}
}

func TestADamagedKeyOrHeadCostsNothing(t *testing.T) {
	for _, name := range []string{"audit.key", audit.HeadFile, "audit.journal"} {
		n := nodetest.New(t, "")
		n.Add("live", 0)
		dir, key := copyHome(n), n.DB.Key()
		n.Must(os.WriteFile(dir.Path(name), make([]byte, 200), 0o600))
		if n = nodetest.Open(t, dir); n.DB.Key() != key || n.Tasks.Count(taskstore.All) != 1 || n.Problem("repaired") {
			t.Errorf("%s: problems %q, with %d live tasks", name, n.Health.Problems(), n.Tasks.Count(taskstore.All))
		}
	}
}
