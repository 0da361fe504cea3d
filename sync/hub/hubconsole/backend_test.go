package hubconsole

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/hub/internal/madeup"
)

func TestAHubShowsItsFleetAndDecidesNothingItself(t *testing.T) {
	t.Parallel()
	const nodes = console.PageSize + 2
	dir, unused := t.TempDir(), httptest.NewServer(nil) // the hub does not run, so it never dials
	defer unused.Close()
	h, err := madeup.Fleet(home.Dir(dir), "mqtt://"+unused.Listener.Addr().String(), nodes, 2)
	must(t, err)
	defer h.Close()
	ctx, stop := context.WithCancel(t.Context())
	service, err := Start(ctx, h)
	must(t, err)
	defer service.Wait()
	defer stop()
	link, err := service.Link(1000, "ann")
	must(t, err)
	ann := consoletest.Visit(t, link.URL).Pair()

	first := consoletest.Decode[console.Page[console.Node]](ann, "api/nodes", nil)
	rest := consoletest.Decode[console.Page[console.Node]](ann, "api/nodes?after="+first.Next, nil)
	if len(first.Items) != console.PageSize || len(rest.Items) != 2 || rest.Next != "" {
		t.Errorf("after %d nodes came %+v", len(first.Items), rest)
	}
	if found := consoletest.Decode[console.Page[console.Node]](ann, "api/nodes?search=Site=site-11", nil).Items; len(found) != 3 {
		t.Errorf("the search found %+v", found)
	}
	if n := consoletest.Decode[console.Node](ann, "api/node?node=pi-0007", nil); n.Proposals != 1 || len(n.Power.History) != 2 || n.LastContact.IsZero() {
		t.Errorf("%+v", n)
	}
	if v := consoletest.Decode[console.Verification](ann, "api/verification", nil); v.State != console.Verified || v.Records != nodes*2*madeup.RecordsPerTask {
		t.Errorf("%+v", v)
	}
	if tasks := consoletest.Decode[console.Page[api.Task]](ann, "api/tasks?all=1&node=pi-0007", nil).Items; len(tasks) != 2 {
		t.Errorf("the node's tasks are %+v", tasks)
	}
	ann.Ask("metrics", nil).Is(t, 200, `hutch_proposals_waiting{node="pi-0007"} 1`, `hutch_audit_records_total{node="pi-0007"} 200`)
	ann.Ask("healthz", nil).Is(t, 503)

	p := consoletest.Decode[console.Page[api.Proposal]](ann, "api/proposals", nil).Items[0]
	ref := "?node=" + p.Node + "&id=" + p.ID
	shown := consoletest.Decode[console.Evidence](ann, "api/proposal"+ref, nil)
	if shown.Signed == "" || shown.Enrolment == "" || len(shown.Reads.Items) != console.PageSize || shown.Reads.Items[0].Task != p.Task {
		t.Errorf("%+v", shown)
	}
	ann.Ask("api/proposal/body"+ref, nil).Is(t, 200, "Checkout times out")
	ann.Ask("api/act", console.Action{Kind: "decide", Decision: p.Decide(api.Approve, "")}).Is(t, 400, "unsigned")

	// A revoked node stays in the list, and its proposal no longer seems to wait.
	must(t, h.Membership.Revoke(p.Node))
	revoked := consoletest.Decode[console.Page[console.Node]](ann, "api/nodes?search=revoked", nil).Items
	if len(revoked) != 1 || revoked[0].Name != p.Node || len(revoked[0].Tasks) != 0 || revoked[0].Power.Watts != 0 {
		t.Errorf("the revoked nodes are %+v", revoked)
	}
	ann.Ask("api/proposal"+ref, nil).Is(t, 200, `"obstacle":"the node `+p.Node+" has been revoked")
	ann.Ask("api/task?id="+p.Task, nil).Is(t, 200, `"node_state":"revoked"`, `"obstacle":`)
	ann.Ask("api/proposals?all=1&node="+p.Node, nil).Is(t, 200, `"state":"node revoked"`, `"state":"sent"`)
	ann.Ask("api/deployments", nil).Is(t, 200, `"items":[]`)
	ann.Ask("api/deployment?name=none", nil).Is(t, 404, "deployment none")
	ann.Ask("api/command?key=none", nil).Is(t, 404)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
