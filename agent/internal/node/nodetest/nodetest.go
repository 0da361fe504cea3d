// Package nodetest gives the tests of a node's parts a whole node that is never run, so that its tasks stay queued.
package nodetest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/vmtest"
)

// Ann and Bob may run tasks.
var Ann, Bob = taskstore.Principal{UID: 1001, Name: "ann"}, taskstore.Principal{UID: 1002, Name: "bob"}

// Node fails its test at any error.
type Node struct {
	*node.Node
	T *testing.T
}

// New takes lines of hutch.yaml.
func New(t *testing.T, settings string) Node {
	t.Helper()
	return Open(t, NewHome(t, "users: {ann: [run], bob: [run]}\n"+settings))
}

// NewHome makes a state folder with a hutch.yaml, and an empty image named base.
func NewHome(t *testing.T, settings string) home.Dir {
	t.Helper()
	dir := home.Dir(t.TempDir())
	_, err := image.NewStore(dir.Path("images"), "").Import(t.Context(), image.Image{Name: "base", Arch: runtime.GOARCH}, 1<<20, emptyLayer)
	Node{T: t}.Must(errors.Join(err, os.WriteFile(dir.Config(), []byte(settings), 0o600)))
	return dir
}

func emptyLayer(yield func(io.Reader, error) bool) { yield(bytes.NewReader(make([]byte, 1024)), nil) }

// Open takes up a folder on fake VMs, until the test ends.
func Open(t *testing.T, dir home.Dir) Node {
	t.Helper()
	n, err := node.Open(node.Setup{Home: dir, Config: config.NewFile(dir.Config()), Driver: vmtest.NewDriver(), Hub: bridge.Hub(dir)})
	Node{T: t}.Must(err)
	t.Cleanup(func() { _ = n.Close() })
	return Node{n, t}
}

// Must ends the test unless err is nil.
func (n Node) Must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatal(err)
	}
}

// Hourly is a schedule.
func Hourly(name string) api.Submission {
	return api.Submission{Spec: task.Spec{Name: name, Every: units.Duration(time.Hour), Steps: []task.Step{{Run: task.Command{Script: "true"}}}}}
}

// Add queues a task whose id is also its name, with that many bytes of inputs.
func (n Node) Add(id string, inputs int, ancestors ...string) {
	n.T.Helper()
	s := Hourly(id)
	s.Spec.Every = 0
	origin := queue.Origin{Adjust: func(r *taskstore.Record) { r.ID, r.Ancestors = id, ancestors }}
	_, err := n.Queue.SubmitFor(n.T.Context(), Ann, s, strings.NewReader(strings.Repeat("x", inputs)), origin)
	n.Must(err)
}

// Finish ends tasks, and first adds those that do not exist.
func (n Node) Finish(ids ...string) {
	n.T.Helper()
	for _, id := range ids {
		if _, err := n.Tasks.Get(id); errors.Is(err, store.ErrNotFound) {
			n.Add(id, 0)
		}
		_, err := n.Queue.Dismiss(Ann, id)
		n.Must(err)
	}
}

// Has reports whether a task still has its inputs.
func (n Node) Has(id string) bool {
	_, err := os.Stat(n.Tasks.Dir(id, taskstore.InputsFile))
	return err == nil
}

// Propose adds a pending write.
func (n Node) Propose(task, path string) *approval.Entry {
	n.T.Helper()
	e := &approval.Entry{Proposal: api.Proposal{Task: task, Method: "POST", URL: "https://a.test/" + path, Digest: path, Approvers: 1}}
	e.SetPreview(strings.Repeat("a line of the preview\n", 500), "") // it spans pages
	stored, err := n.Proposals.Add(e, nil, time.Hour, approval.Limits{Task: 100, Node: 1000})
	n.Must(err)
	return stored
}

// Records counts a text in the audit log.
func (n Node) Records(text string) (count int) {
	seal, _ := n.DB.Seal()
	_ = n.DB.Each(0, seal.Size, func(record []byte) error {
		count += strings.Count(string(record), text)
		return nil
	})
	return count
}

// Problem reports whether one of the node's problems contains a text.
func (n Node) Problem(part string) bool {
	return slices.ContainsFunc(n.Health.Problems(), func(problem string) bool { return strings.Contains(problem, part) })
}

// AddWatch installs Ann's schedule "watch", and returns its first run.
func (n Node) AddWatch() string {
	n.T.Helper()
	first, err := n.Queue.Submit(n.T.Context(), Ann, Hourly("watch"), strings.NewReader("inputs"))
	n.Must(err)
	return first.ID
}

// Only returns the node's one schedule.
func (n Node) Only() api.Schedule {
	n.T.Helper()
	all, err := n.Schedules.List(taskstore.Everyone)
	if inputs, _ := filepath.Glob(n.Home.Path("schedules", "*")); err != nil || len(all) != 1 || len(inputs) != 1 {
		n.T.Fatalf("schedules %+v with inputs %q: %v", all, inputs, err)
	}
	return all[0]
}
