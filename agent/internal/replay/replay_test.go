package replay

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
)

func compile(t *testing.T, rules ...grant.Rule) *grant.Set {
	set, err := grant.Compile(rules)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func policy(t *testing.T) *grant.Set {
	return compile(t,
		grant.Rule{Read: "https://a.test/pub/**", Secret: "TOKEN"}, grant.Rule{Write: "https://a.test/orders", Approvers: new(2)},
		grant.Rule{Write: "https://g.test/gql", API: "graphql"}, grant.Rule{TCP: "db.test:5432", Approvers: new(0)}, grant.Rule{WebSocket: "wss://a.test/live"})
}

func TestJudge(t *testing.T) {
	node, task := policy(t), compile(t, grant.Rule{Read: "https://a.test/**"})
	for _, row := range []struct {
		checker             Checker
		request, body, want string
	}{
		{Checker{Policy: node}, "GET https://A.test:443/pub/x", "", `"url":"https://a.test/pub/x","verdict":"read"`},
		{Checker{Policy: node}, "GET https://a.test/pub/x", "", `"secret":"TOKEN"`},
		{Checker{Policy: node}, "POST https://a.test/orders", "", `"approvers":2`},
		{Checker{Policy: node}, "GET https://a.test/x", "", `"grant":"- read: https://a.test/x`},
		{Checker{Policy: node}, "GET a.test/pub/x", "", `"verdict":"deny","reason":"\"a.test/pub/x\" is not an absolute URL`},
		{Checker{Policy: node}, "POST https://g.test/gql", `{"query":"{a}"}`, `"verdict":"read"`},
		{Checker{Policy: node}, "POST https://g.test/gql", `{"query":"mutation{a}"}`, `"verdict":"write"`},
		{Checker{Policy: node}, "POST https://g.test/gql", `{"query":"{a}"}` + strings.Repeat(" ", grant.InspectLimit), `"verdict":"deny"`},
		{Checker{Policy: node}, "GET tcp://db.test:5432", "", `"approvers":0`},
		{Checker{Policy: node}, "GET tcp://db.test", "", "not a port"},
		{Checker{Policy: node}, "GET wss://a.test/live", "", `"verdict":"write"`},
		{Checker{Policy: node}, "GET wss://a.test/pub/x", "", `"verdict":"deny"`},
		{Checker{Policy: node}, "GET https://a.test/x", "", `"reason":"not allowed by the node's policy"`},
		{Checker{Policy: node}, "infer ocr", "", `"reason":"not allowed by the node's policy"`},
		{Checker{Policy: node}, "POST https://a.test/orders", "", `"reason":"a write under the node's policy"`},
		{Checker{Task: task}, "GET https://a.test/x", "", `"verdict":"read"`},
		{Checker{Task: task, Policy: node}, "GET https://a.test/x", "", "not allowed by the node's policy"},
	} {
		method, url, _ := strings.Cut(row.request, " ")
		got, _ := json.Marshal(row.checker.Judge(Request{method, url, http.Header{"Content-Type": {"application/json"}}, []byte(row.body)}))
		if !strings.Contains(string(got), row.want) {
			t.Errorf("%s: got %s, want %s", row.request, got, row.want)
		}
	}
}

func TestReplayListsTheVerdictsThatDiffer(t *testing.T) {
	var export strings.Builder
	for i, r := range []audit.Record{
		1: {Method: "GET", URL: "https://a.test/pub/x", Verdict: "read"},
		2: {Method: "GET", URL: "https://a.test/old", Verdict: "read"},
		3: {Method: "POST", URL: "https://a.test/orders", Verdict: "deny", RefusedBy: audit.ByPolicy},
		4: {Method: "GET", URL: "https://a.test/pub/y", Verdict: "deny", RefusedBy: audit.ByGrants},
		5: {Method: "GET", URL: "https://a.test/pub/z", Verdict: "deny"}, // for a limit
		6: {Method: "POST", URL: "https://g.test/gql", Verdict: "read"},
		7: {Method: "CONNECT", URL: "tcp://db.test:5432", Verdict: "write"},
		8: {Method: "GET", URL: "https://a.test/live", Upgrade: "websocket", Verdict: "write"},
	} {
		r.Seq, r.Kind = uint64(i), audit.Request
		if i == 0 {
			r.Kind = audit.Node
		}
		_ = json.NewEncoder(&export).Encode(r)
	}
	node := policy(t)
	for checker, want := range map[Checker]string{
		{Policy: node}:             "6 judged, 1 skipped; 2: read to deny; 3: deny to write",
		{Task: node, Policy: node}: "6 judged, 1 skipped; 2: read to deny; 3: deny to write; 4: deny to read",
	} {
		report, err := checker.Replay(strings.NewReader(export.String()))
		got := fmt.Sprintf("%d judged, %d skipped", report.Judged, report.Skipped)
		for _, change := range report.Changes {
			got += fmt.Sprintf("; %d: %s to %s", change.Seq, change.Was, change.Verdict)
		}
		if got != want || err != nil {
			t.Errorf("got %s (%v), want %s", got, err, want)
		}
	}
	if _, err := (Checker{Policy: node}).Replay(strings.NewReader("\njunk")); !strings.Contains(fmt.Sprint(err), "line 2") {
		t.Errorf("junk gave %v", err)
	}
}

func TestBoundsAreTriedAndReplayed(t *testing.T) {
	open := &grant.Auto{Body: []string{"OPEN"}, Limit: "4/d"}
	preapproved, err := grant.CompilePreapproved([]grant.Rule{{Write: "https://a.test/free", Approvers: new(0)}})
	if err != nil {
		t.Fatal(err)
	}
	checker := Checker{Preapproved: preapproved, Policy: compile(t,
		grant.Rule{Write: "https://a.test/valve", Auto: open, Approvers: new(2)},
		grant.Rule{Write: "https://a.test/plain"}, grant.Rule{Write: "https://a.test/free"})}
	for request, want := range map[[2]string]string{
		{"valve", "OPEN"}:  `"approvers":2,"auto":"write: https://a.test/valve","limits":["the limit of 4/d on`,
		{"valve", "FLOOD"}: `"approvers":2,"missed":"the body is not one of`,
		{"free", ""}:       `"approvers":0}`,
	} {
		got, _ := json.Marshal(checker.Judge(Request{Method: "POST", URL: "https://a.test/" + request[0], Body: []byte(request[1])}))
		if !strings.Contains(string(got), want) {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}

	var export strings.Builder
	for i, path := range []string{"valve", "valve?for=9", "plain", "free"} {
		record := audit.Record{Seq: uint64(i + 1), Kind: audit.Decision, Method: "POST", URL: "https://a.test/" + path, Rule: "a line"}
		_ = json.NewEncoder(&export).Encode(record)
	}
	report, err := checker.Replay(strings.NewReader(export.String()))
	got := fmt.Sprint(report.Bounded)
	for _, change := range report.Changes {
		got += fmt.Sprintf("; %d: %s to %s, %.20s", change.Seq, change.Was, change.Verdict, change.Reason)
	}
	if want := `1; 2: auto to write, the query has "for",; 3: auto to write, no line with auto ma`; got != want || err != nil {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}
