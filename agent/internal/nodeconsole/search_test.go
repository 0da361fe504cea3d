package nodeconsole

import (
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
)

func TestTheAuditPageAndItsCSVTakeEveryFilter(t *testing.T) {
	t.Parallel()
	const task = "1cf135aaaaaa"
	r := newRig(t)
	ann := r.pair()
	must(t, r.node.DB.Append(
		audit.Record{Kind: audit.Task, Task: task, Digest: "d", Detail: "greenhouse"},
		audit.Record{Kind: audit.Request, Task: task, Method: "GET", Verdict: "deny"},
		audit.Record{Kind: audit.Request, Task: task, Method: "POST", Verdict: "deny"},
		audit.Record{Kind: audit.Write, Task: task, Method: "POST", Proposal: "9e0c11dddddd", Status: 201},
	))
	for query, want := range map[string]int{
		"task=greenhouse": 4, "task=1cf1": 4, "text=greenhouse+post": 2, "text=answered+201": 1,
		"writes=1": 2, "denied=1": 2, "writes=1&denied=1": 1, "task=1cf1&since=30d": 4, "since=2100-01-01": 0,
	} {
		found := consoletest.Decode[console.Page[console.Record]](ann, "api/audit?"+query, nil).Items
		if rows := strings.Count(ann.Ask("api/audit.csv?"+query, nil).Is(t, 200).Body, task); len(found) != want || rows != want {
			t.Errorf("%s finds %d records and %d rows, want %d", query, len(found), rows, want)
		}
	}
	ann.Ask("api/audit?since=lately", nil).Is(t, 400, "neither an age nor a date")
}
