package gate

import (
	"slices"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// propose makes a write without waiting, and returns its proposal.
func (n *node) propose(task *Task, body string) *approval.Entry {
	n.t.Helper()
	return must(n.Proposals.Get(n.boot(task, Ledger{}).do(post, body, async).is(202).own.Proposal))
}

func (n *node) state(e *approval.Entry) api.ProposalState { return must(n.Proposals.Get(e.ID)).State }

func (n *node) taskOf(owner string, grants ...string) *Task {
	task := n.task(grants...)
	task.Owner = owner
	return task
}

func TestANewerProposalSupersedesItsOwnersOlderOne(t *testing.T) {
	n := newNode(t)
	const keyed = mayWrite + " + supersede: valve"
	waiting := n.boot(n.taskOf("ada", keyed), Ledger{}).start(post, "open")
	first := n.asking()
	spared := []*approval.Entry{
		n.propose(n.taskOf("bob", keyed), "open"),
		n.propose(n.taskOf("ada", mayWrite+" + supersede: vent"), "open"),
		n.propose(n.child(n.taskOf("ada", mayWrite), keyed), "open"),
	}
	equal(t, "the first, before any rival", n.state(first), api.Pending)

	n.configure("limits: {pending: 4}")
	n.boot(n.taskOf("ada", mayWrite), Ledger{}).do(post, "more", async).is(429, "the node has 4", "limits.pending")
	second := n.propose(n.taskOf("ada", keyed), "close")
	waiting.answer().is(403, "superseded by proposal "+second.ID)
	n.propose(n.child(n.taskOf("ada", keyed), mayWrite), "open") // under its parent's key
	equal(t, "the second", n.state(second), api.Withdrawn)
	for _, e := range spared {
		equal(t, "another's proposal", n.state(e), api.Pending)
	}
	equal(t, "the withdrawal is audited", slices.ContainsFunc(n.records(audit.Proposal), func(r audit.Record) bool {
		return r.Proposal == first.ID && r.State == "withdrawn"
	}), true)
}

func TestAKeyInThePolicyHoldsForEachOwnerApart(t *testing.T) {
	n := newNode(t)
	n.configure(policy(mayWrite + " + supersede: valve"))
	ada, bob := n.propose(n.taskOf("ada", mayWrite), "open"), n.propose(n.taskOf("bob", mayWrite), "open")
	n.propose(n.taskOf("ada", mayWrite), "close")
	equal(t, "ada's", n.state(ada), api.Withdrawn)
	equal(t, "bob's", n.state(bob), api.Pending)
}

func TestTheShortestExpireHoldsWhenAWriteIsSent(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	equal(t, "a life past approvals.expire", n.propose(n.task(mayWrite+" + expire: 48h"), "x").Lifetime(), 24*time.Hour)
	timely, late := n.propose(n.task(mayWrite+" + expire: 2h"), "timely"), n.propose(n.task(mayWrite), "late")
	equal(t, "the grant's life", timely.Lifetime(), 2*time.Hour)

	n.configure(policy(mayWrite + " + expire: 1h"))
	n.decide(timely, api.Approve)
	equal(t, "the policy's life", n.until(timely.ID, isSent).Lifetime(), time.Hour)

	n.configure(policy(mayWrite + " + expire: 1ms"))
	<-time.After(time.Millisecond)
	n.decide(late, api.Approve)
	contains(t, n.until(late.ID, (*approval.Entry).Ready).Reason, "its grant's expire of 1ms")
	equal(t, "sent", len(a.requests()), 1)
}
