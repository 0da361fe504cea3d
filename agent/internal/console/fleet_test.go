package console

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/hutch/hutch/agent/internal/console/internal/madeup"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
)

func TestAHubShowsItsFleetAndDecidesNothingItself(t *testing.T) {
	t.Parallel()
	const nodes = pageSize + 2
	dir, unused := t.TempDir(), httptest.NewServer(nil) // the hub does not run, so it never dials
	defer unused.Close()
	h, err := madeup.Fleet(home.Dir(dir), "mqtt://"+unused.Listener.Addr().String(), nodes, 2)
	must(t, err)
	defer h.Close()
	ctx, stop := context.WithCancel(t.Context())
	r := &rig{t: t, Service: Start(ctx, Host{
		Backend: OfHub(h), Dir: dir, SettingsFile: dir + "/hutch.yaml", Settings: func() (config.Console, error) { return config.Console{}, nil },
		Roles: func(uint32, string) []string { return []string{roleApprove, roleAdmin} }, Audit: func(_, _ string) error { return nil },
	})}
	defer r.Wait()
	defer stop()
	ann := r.pair("ann")

	first := decode[Page[Node]](ann, "api/nodes", nil)
	if rest := decode[Page[Node]](ann, "api/nodes?after="+first.Next, nil); len(first.Items) != pageSize || len(rest.Items) != 2 || rest.Next != "" {
		t.Errorf("after %d nodes came %+v", len(first.Items), rest)
	}
	if found := decode[Page[Node]](ann, "api/nodes?search=Site=site-11", nil).Items; len(found) != 3 {
		t.Errorf("the search found %+v", found)
	}
	if n := decode[Node](ann, "api/node?node=pi-0007", nil); n.Proposals != 1 || len(n.Power.History) != 2 || n.LastContact.IsZero() {
		t.Errorf("%+v", n)
	}
	if v := decode[Verification](ann, "api/verification", nil); v.State != verified || v.Records != nodes*2*madeup.RecordsPerTask {
		t.Errorf("%+v", v)
	}
	if tasks := decode[Page[api.Task]](ann, "api/tasks?all=1&node=pi-0007", nil).Items; len(tasks) != 2 {
		t.Errorf("the node's tasks are %+v", tasks)
	}
	ann.ask("metrics", nil).is(t, 200, `hutch_proposals_waiting{node="pi-0007"} 1`, `hutch_audit_records_total{node="pi-0007"} 200`)
	ann.ask("healthz", nil).is(t, 503)

	p := decode[Page[api.Proposal]](ann, "api/proposals", nil).Items[0]
	ref := "?node=" + p.Node + "&id=" + p.ID
	if shown := decode[evidence](ann, "api/proposal"+ref, nil); shown.Signed == "" || shown.Enrolment == "" || len(shown.Reads.Items) != pageSize || shown.Reads.Items[0].Task != p.Task {
		t.Errorf("%+v", shown)
	}
	ann.ask("api/proposal/body"+ref, nil).is(t, 200, "Checkout times out")
	ann.ask("api/act", Action{Kind: "decide", Decision: p.Decide(api.Approve, "")}).is(t, 400, "unsigned")
}
