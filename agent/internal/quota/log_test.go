package quota_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/audit"
)

func TestTheLogWarnsAndThenRefusesWorkButDropsNothing(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	n.Add("live", 0)
	added := 0
	fillUntil := func(problem string) {
		for ; !n.Problem(problem); added += 100 {
			n.Must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Config, Detail: strings.Repeat("x", 3000)}}, 100)...))
		}
	}
	fillUntil("the audit log has used over half of its room")
	n.Add("in-time", 0)
	fillUntil("the audit log has filled its share of 8MiB")
	if _, err := n.Queue.Submit(t.Context(), nodetest.Ann, nodetest.Hourly("late"), strings.NewReader("")); err == nil || n.DB.Admit(t.Context()) == nil {
		t.Error("new work is taken")
	}
	n.Finish("live")
	if kept := n.Records(`"kind":"config"`); kept != added {
		t.Errorf("%d of %d records are kept", kept, added)
	}
	n.Must(os.WriteFile(n.Home.Config(), []byte("limits: {space: 64MiB}"), 0o600))
	n.Add("with-more-room", 0)
}

func TestATaskThatFloodsTheLogFailsBeforeThatIsFull(t *testing.T) {
	n := nodetest.New(t, "limits: {space: 32MiB}")
	n.Add("flood", 0)
	j, err := n.Tasks.Get("flood")
	n.Must(err)
	r := n.Budget.Begin(j)
	defer r.End()
	for ; err == nil; err = r.ChargeRecords() {
		n.Must(n.DB.Admit(t.Context()))
		n.Must(n.DB.Append(slices.Repeat([]audit.Record{{Kind: audit.Request, Task: j.ID, URL: strings.Repeat("x", 900)}}, 100)...))
	}
	if !strings.Contains(err.Error(), "its share of the audit log's room") {
		t.Errorf("got %v", err)
	}
	n.Add("next", 0)
}
