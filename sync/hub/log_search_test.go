package hub

import (
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/report"
)

func TestTheHubFindsRecordsByTheirTasksNames(t *testing.T) {
	const pruned, kept = "1cf135aaaaaa", "2b7700bbbbbb"
	f := newFleet(t)
	pi, other := f.join("pi"), f.join("other")
	must(t, pi.log.Append(audit.Record{Kind: audit.Task, Task: pruned, Digest: "d", Detail: "greenhouse at 06:00"}))
	pi.report(pi.records())
	must(t, pi.log.Append(audit.Record{Kind: audit.Request, Task: pruned, Method: "POST", Verdict: "deny", Detail: "a"}))
	pi.report(pi.records("x"))
	must(t, other.log.Append(audit.Record{Kind: audit.Request, Task: kept, Method: "GET", Verdict: "read", Detail: "b"}))
	other.report(other.records(), document(report.KindTask, kept, 9, report.Task{Task: api.Task{Name: "greenhouse"}}))
	for _, c := range []struct {
		node string
		audit.Query
		want string
	}{
		{"", audit.Query{Task: "greenhouse"}, "ba"},
		{"", audit.Query{Text: "Greenhouse"}, "ba"},
		{"other", audit.Query{Task: "greenhouse"}, "b"},
		{"pi", audit.Query{Text: "greenhouse post"}, "a"},
		{"", audit.Query{Task: "2b77"}, "b"},
		{"", audit.Query{Text: "other get"}, "b"},
		{"", audit.Query{Writes: true, Denied: true}, "a"},
		{"", audit.Query{Task: "orchard"}, ""},
	} {
		got := ""
		for c.Kind, c.Limit = string(audit.Request), 1; ; {
			page, err := f.Logs.Page(c.node, c.Query)
			must(t, err)
			for _, r := range page.Items {
				got += r.Detail
			}
			if c.Before = page.Next; page.Next == 0 {
				break
			}
		}
		if got != c.want {
			t.Errorf("%+v on %q finds %q, want %q", c.Query, c.node, got, c.want)
		}
	}
}
