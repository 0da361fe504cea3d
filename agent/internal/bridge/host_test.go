package bridge_test

import (
	"encoding/json"
	"testing"

	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/report"
)

func TestARunIsReportedWithItsSchedule(t *testing.T) {
	n := nodetest.New(t, "")
	id := n.AddWatch()
	_, err := n.Queue.Cancel(nodetest.Ann, id)
	n.Must(err)
	source, err := bridge.NewHost(n.Parts).Source(report.KindTask, id)
	n.Must(err)
	encoded, _, err := source.Read(0, int(source.Size))
	n.Must(err)
	var run report.Task
	n.Must(json.Unmarshal(encoded, &run))
	if s := run.Repeats; s == nil || s.Name != "watch" || s.LastState != api.Cancelled || s.Runs != 1 || s.NextIn == 0 {
		t.Errorf("the schedule is %+v", s)
	}
}

func TestTheHubGetsNoLogThatIsAboutToBeCut(t *testing.T) {
	n := nodetest.New(t, policy)
	host := bridge.NewHost(n.Parts)
	_, err := host.Obey(t.Context(), dispatchOf(taskID, "https://a.test/x"))
	n.Must(err)
	h := n.Tasks.Live(taskID)
	h.Say("a line")
	for _, c := range []struct {
		state   api.State
		attempt int
		offered bool
	}{{api.Queued, 0, true}, {api.Queued, 1, false}, {api.Running, 1, true}} {
		n.Must(h.Update(audit.Record{Kind: audit.Task}, func(r *taskstore.Record) { r.State, r.Attempt = c.state, c.attempt }))
		log, err := host.Source(report.KindLog, taskID)
		n.Must(err)
		if (log.Size > 0) != c.offered || !log.Live {
			t.Errorf("%s in attempt %d, the log is %+v", c.state, c.attempt, log)
		}
	}
}
