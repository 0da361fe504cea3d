package node

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func everyone(uint32) bool { return true }

func (n standstill) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// queue adds a task whose id is also its name.
func (n standstill) queue(id string, inputs int, forebears ...string) {
	n.t.Helper()
	s := hourly(id)
	s.Spec.Every = 0
	_, err := n.submit(n.t.Context(), ann, s, strings.NewReader(strings.Repeat("x", inputs)), origin{adjust: func(r *record) { r.ID, r.Ancestors = id, forebears }})
	n.must(err)
}

func (n standstill) finish(ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		if _, err := n.job(id); errors.Is(err, store.ErrNotFound) {
			n.queue(id, 0)
		}
		_, err := n.Dismiss(ann, id)
		n.must(err)
	}
}

// keeps applies the retention, and wants exactly these tasks and their folders.
func (n standstill) keeps(want ...string) {
	n.t.Helper()
	_, err := n.applyRetention(n.t.Context())
	tasks, listErr := n.List(everyone, 100)
	folders, dirErr := os.ReadDir(n.home.Path("tasks"))
	folders = slices.DeleteFunc(folders, func(folder os.DirEntry) bool { return folder.Name() == ".spool" })
	n.must(errors.Join(err, listErr, dirErr))
	var got []string
	for _, task := range tasks {
		got = append(got, task.ID)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) || len(folders) != len(want) {
		n.t.Errorf("the node has %q in %d folders, want %q", got, len(folders), want)
	}
}

func TestTasksGoInTheOrderOfTheirEnds(t *testing.T) {
	n := newStandstill(t, "retention: {tasks: 2}")
	n.queue("live", 0)
	n.queue("slow", 0)
	n.finish("a", "b", "rewound", "slow")
	_, err := n.Rewind(ann, "rewound", api.Restore{Checkpoint: "0"}, nil)
	n.must(err)
	n.keeps("b", "live", "rewound", "slow")
	if _, _, err := n.Find("a", everyone); !errors.Is(err, store.ErrNotFound) || n.records("retention pruned a") != 1 {
		t.Errorf("the pruned task: %v", err)
	}
}

func TestAnOpenProposalKeepsItsTaskAndAChildGoesWithItsParent(t *testing.T) {
	n := newStandstill(t, "retention: {tasks: 3}")
	n.queue("parent", 0)
	n.queue("child", 0, "parent")
	e, err := n.Proposals.Add(&approval.Entry{Proposal: api.Proposal{Task: "child", Approvers: 1}}, nil, time.Hour, approval.Limits{Task: 1, Node: 1000})
	n.must(err)
	n.finish("child", "parent", "a", "b")
	n.keeps("b", "child", "parent")
	_, err = n.Proposals.Decide(e.Decide(api.Deny, ""), "ann")
	n.must(err)
	n.finish("c")
	n.keeps("b", "c")
	if _, err := n.Proposals.Get(e.ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the proposal: %v", err)
	}
}

func TestSizeSparesATaskThatHasJustEnded(t *testing.T) {
	n := newStandstill(t, "retention: {size: 8KiB}")
	n.queue("a", 5000)
	n.queue("b", 5000)
	n.finish("a", "b")
	n.keeps("a", "b")
	for _, id := range []string{"a", "b"} {
		j, err := n.job(id)
		n.must(err)
		j.Ended = j.Ended.Add(-fetchGrace)
		n.must(n.DB.Commit(func(tx *audit.Tx) error { return put(tx, &j.record) }))
	}
	n.keeps("b")
}

func TestABrokenConfigPrunesNothing(t *testing.T) {
	n := newStandstill(t, "retention: {tasks: 1}")
	n.finish("a", "b")
	n.must(os.WriteFile(n.home.Config(), []byte("retention: {tasks: 0}\n"), 0o600))
	if _, err := n.Config.Current(); err == nil {
		t.Error("a retention of no tasks was taken")
	}
	n.keeps("a", "b")
}

func TestOnlyALoneNodeThatIsToldToPrunesItsLog(t *testing.T) {
	for _, c := range []struct {
		config           string
		inFleet, shorter bool
	}{{"", false, false}, {"retention: {records: 10}", true, false}, {"retention: {records: 10}", false, true}} {
		n := newStandstill(t, c.config)
		if c.inFleet {
			n.must(os.WriteFile(n.home.Path("fleet.json"), nil, 0o600))
		}
		n.must(n.DB.Append(make([]audit.Record, 1100)...))
		n.keeps()
		if seal, err := n.DB.Seal(); err != nil || (seal.Pruned.Size > 0) != c.shorter {
			t.Errorf("%+v: %d records are pruned: %v", c, seal.Pruned.Size, err)
		}
	}
}

func TestIndexingAgainChangesNothing(t *testing.T) {
	n := newStandstill(t, "")
	n.queue("a", 100)
	n.finish("a", "b")
	n.must(n.DB.Commit(func(tx *audit.Tx) error { return store.Meta.Put(tx.Tx, indexedKey, false) }))
	n.must(n.indexOlderTasks())
	n.must(n.DB.View(func(tx *bolt.Tx) error {
		if got, rows := endedTotals(tx), endedTasks.In(tx).Stats().KeyN; got != (totals{2, 100}) || rows != 2 {
			t.Errorf("%+v in %d rows", got, rows)
		}
		return nil
	}))
}
