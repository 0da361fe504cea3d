package node

import (
	"runtime"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

func TestAfterARestoreOnlyWhatIsStartedAnewWritesUnasked(t *testing.T) {
	n := newStandstill(t, "")
	first := n.addWatch()
	n.must(n.Close())
	epoch, err := NewEpoch(n.home, time.Now())
	n.must(err)
	if epoch != (Epoch{Tasks: 1, Schedules: 1}) {
		t.Errorf("the restore changed %+v", epoch)
	}
	n.Node, err = Open(n.home, config.NewFile(n.home.Config()), nil, "../../../lib/hutch/"+runtime.GOARCH+"/images")
	n.must(err)
	defer n.Close()

	needsAPerson := func(what, id string, want bool) {
		t.Helper()
		task, err := n.proposer(id)
		n.must(err)
		if task.Restored != want {
			t.Errorf("%s needs a person: %t", what, task.Restored)
		}
	}
	nextRun := func() string {
		n.takeTurn(t.Context(), "watch")
		for n.storeWaiting() {
			time.Sleep(admitPatience / 4)
		}
		return n.only().LastRun
	}
	fork, err := n.Fork(ann, first, api.Restore{Checkpoint: "0"})
	n.must(err)
	needsAPerson("a fork", fork.Task.ID, true)
	needsAPerson("the schedule's next run", nextRun(), true)
	again := n.addWatch()
	needsAPerson("a new task", again, false)
	n.finish(again)
	needsAPerson("a run of the schedule that was installed again", nextRun(), false)
}
