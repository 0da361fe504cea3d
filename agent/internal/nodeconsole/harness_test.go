package nodeconsole

import (
	"context"
	"crypto/sha256"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/bridge"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
)

// rig is the console of a node that runs no task and sends no write.
type rig struct {
	*console.Service
	t    *testing.T
	node *node.Node
}

type noVMs struct{ vm.Driver }

func (noVMs) Probe(context.Context, vm.Accel) (vm.Accel, string, error) { return vm.Emulated, "", nil }

func inNoFleet() *api.Link { return nil }

func newRig(t *testing.T) *rig {
	dir := home.Dir(t.TempDir())
	must(t, os.WriteFile(dir.Config(), []byte("name: pi"), 0o600))
	n, err := node.Open(node.Setup{Home: dir, Config: config.NewFile(dir.Config()), Driver: noVMs{}, Hub: bridge.Hub(dir)})
	must(t, err)
	allRoles := func(uint32, string) []string { return []string{"run", "approve", "admin"} }
	r := &rig{Service: Start(t.Context(), n.Parts, "test", allRoles, nil, inNoFleet), t: t, node: n}
	t.Cleanup(func() {
		r.Wait()
		must(t, n.Close())
	})
	return r
}

func (r *rig) configure(settings string) {
	must(r.t, durable.WriteFile(r.node.Home.Config(), []byte("name: pi\nconsole: {"+settings+"}")))
}

// propose is a write of the task t1.
func (r *rig) propose(url, body string, life time.Duration) api.Proposal {
	file, err := r.node.Proposals.Spool()
	must(r.t, err)
	defer file.Discard()
	_, err = file.WriteString(body)
	must(r.t, err)
	sum := sha256.Sum256([]byte(body))
	e := &approval.Entry{Proposal: api.Proposal{
		Task: "t1", Node: "pi", Method: "POST", URL: url, BodySize: int64(len(body)), Approvers: 1, Digest: api.WriteDigest("POST", url, nil, "", sum[:]),
	}}
	e.SetPreview(strings.ToUpper(body[:min(len(body), 100)]), "")
	e, err = r.node.Proposals.Add(e, file, life, approval.Limits{Task: 1000, Node: 1000})
	must(r.t, err)
	return e.Proposal
}

func (r *rig) invite(person string) *consoletest.Visitor {
	link, err := r.Link(1000, person)
	must(r.t, err)
	return consoletest.Visit(r.t, link.URL)
}

func (r *rig) pair() *consoletest.Visitor { return r.invite("ann").Pair() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
