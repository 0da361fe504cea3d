package retention_test

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// age moves a task's end back far enough that nobody is fetching its outputs.
func age(n nodetest.Node, id string) {
	n.T.Helper()
	h, err := n.Tasks.Get(id)
	n.Must(err)
	n.Must(h.Update(audit.Record{Kind: audit.Task}, func(r *taskstore.Record) { r.Ended = r.Ended.Add(-retention.FetchGrace) }))
}

// keeps applies the retention, and wants exactly these tasks and their folders.
func keeps(n nodetest.Node, want ...string) {
	n.T.Helper()
	_, err := n.Pruner.Apply(n.T.Context())
	tasks, listErr := n.Tasks.List(taskstore.Everyone, 100)
	folders, dirErr := os.ReadDir(n.Home.Path("tasks"))
	folders = slices.DeleteFunc(folders, func(folder os.DirEntry) bool { return folder.Name() == ".spool" })
	n.Must(errors.Join(err, listErr, dirErr))
	var got []string
	for _, task := range tasks {
		got = append(got, task.ID)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) || len(folders) != len(want) {
		n.T.Errorf("the node has %q in %d folders, want %q", got, len(folders), want)
	}
}

func TestTasksGoInTheOrderOfTheirEnds(t *testing.T) {
	n := nodetest.New(t, "retention: {tasks: 2}")
	n.Add("live", 0)
	n.Add("slow", 0)
	n.Finish("a", "b", "rewound", "slow")
	_, err := n.Queue.Rewind(nodetest.Ann, "rewound", api.Restore{Checkpoint: "0"}, nil)
	n.Must(err)
	keeps(n, "b", "live", "rewound", "slow")
	if _, _, err := n.Tasks.Find("a", taskstore.Everyone); !errors.Is(err, store.ErrNotFound) || n.Records("retention pruned a") != 1 {
		t.Errorf("the pruned task: %v", err)
	}
}

func TestAnOpenProposalKeepsItsTaskAndAChildGoesWithItsParent(t *testing.T) {
	n := nodetest.New(t, "retention: {tasks: 3}")
	n.Add("parent", 0)
	n.Add("child", 0, "parent")
	e, err := n.Proposals.Add(&approval.Entry{Proposal: api.Proposal{Task: "child", Approvers: 1}}, nil, time.Hour, approval.Limits{Task: 1, Node: 1000})
	n.Must(err)
	n.Finish("child", "parent", "a", "b")
	keeps(n, "b", "child", "parent")
	_, err = n.Proposals.Decide(e.Decide(api.Deny, ""), "ann")
	n.Must(err)
	n.Finish("c")
	keeps(n, "b", "c")
	if _, err := n.Proposals.Get(e.ID); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the proposal: %v", err)
	}
}

func TestSizeSparesATaskThatHasJustEnded(t *testing.T) {
	n := nodetest.New(t, "retention: {size: 8KiB}")
	n.Add("a", 5000)
	n.Add("b", 5000)
	n.Finish("a", "b")
	keeps(n, "a", "b")
	for _, id := range []string{"a", "b"} {
		age(n, id)
	}
	keeps(n, "b")
}

func TestABrokenConfigPrunesNothing(t *testing.T) {
	n := nodetest.New(t, "retention: {tasks: 1}")
	n.Finish("a", "b")
	n.Must(os.WriteFile(n.Home.Config(), []byte("retention: {tasks: 0}\n"), 0o600))
	if _, err := n.Config.Current(); err == nil {
		t.Error("a retention of no tasks was taken")
	}
	keeps(n, "a", "b")
}

func TestOnlyALoneNodeThatIsToldToPrunesItsLog(t *testing.T) {
	for _, c := range []struct {
		config           string
		inFleet, shorter bool
	}{{"", false, false}, {"retention: {records: 10}", true, false}, {"retention: {records: 10}", false, true}} {
		n := nodetest.New(t, c.config)
		if c.inFleet {
			n.Must(os.WriteFile(n.Home.Path("fleet.json"), nil, 0o600))
		}
		n.Must(n.DB.Append(make([]audit.Record, 1100)...))
		keeps(n)
		if seal, err := n.DB.Seal(); err != nil || (seal.Pruned.Size > 0) != c.shorter {
			t.Errorf("%+v: %d records are pruned: %v", c, seal.Pruned.Size, err)
		}
	}
}
