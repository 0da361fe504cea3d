package node_test

import (
	"os"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

func TestAStandingApprovalOutlastsARestartButNotItsRoleOrARestore(t *testing.T) {
	const approver = "users: {70003: [approve]}"
	dir := nodetest.NewHome(t, approver)
	n := nodetest.Open(t, dir)
	write := func(want api.ProposalState) *approval.Entry {
		t.Helper()
		draft := api.Proposal{Task: store.NewID(), TaskName: "water", Owner: "ann", Method: "POST", URL: "https://pump.test/", Digest: "d", Approvers: 1}
		e, err := n.Proposals.Add(&approval.Entry{Proposal: draft}, nil, time.Hour, approval.Limits{Task: 9, Node: 9})
		if err != nil || e.State != want {
			t.Fatalf("the write is %+v, not %s: %v", e, want, err)
		}
		return e
	}
	restartWith := func(settings string) {
		n.Must(n.Close())
		n.Must(os.WriteFile(dir.Config(), []byte(settings), 0o600))
		n = nodetest.Open(t, dir)
	}
	_, err := n.Proposals.Standing.Decide(write(api.Pending).Decide(api.Approve, ""), approval.Approver{Name: "ada", UID: 70003},
		approval.Term{Length: time.Hour}, func(*audit.Tx) error { return nil })
	n.Must(err)
	restartWith("users: {70003: [run]}")
	write(api.Pending)
	restartWith(approver)
	write(api.Approved)

	n.Must(n.Close())
	_, err = node.NewEpoch(dir, time.Now())
	n.Must(err)
	n = nodetest.Open(t, dir)
	write(api.Pending)
	if n.Records(": the node was restored from a backup") != 1 {
		t.Error("the end of the standing approval is not audited")
	}
}
