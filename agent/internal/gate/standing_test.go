package gate

import (
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// standOn has ada decide for an hour on a write that a guest makes, and returns the standing decision's id.
func (n *node) standOn(g *guest, verdict api.Verdict) string {
	n.Proposals.Standing.Users = func(approval.Approver) bool { return true }
	write := g.start(post, "x")
	term := approval.Term{Length: time.Hour}
	e := must(n.Proposals.Standing.Decide(n.asking().Decide(verdict, "not now"), approval.Approver{Name: "ada"}, term, func(*audit.Tx) error { return nil }))
	write.answer()
	return e.Standing[0].ID
}

func TestAStandingApprovalReachesLaterRunsButNoChildThatBorrowsTheName(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	run := func(change func(*Task)) *guest {
		task := n.task(mayWrite)
		task.Owner = "1000/ann"
		change(task)
		return n.boot(task, Ledger{})
	}
	asIs := func(*Task) {}
	n.standOn(run(asIs), api.Approve)
	run(asIs).do(post, "x").is(200, "POST /orders x")
	run(asIs).do(post, "y", async).is(202, "pending")

	parent := run(func(t *Task) { t.Name = "other" }).task
	for _, change := range []func(*Task){
		func(t *Task) { t.Ancestors, t.AncestorIDs = parent.lineage(), []string{parent.ID} },
		func(t *Task) { t.Owner = "1001/bob" },
		func(t *Task) { t.Restored = true },
		func(t *Task) { t.InspectOnly = true },
	} {
		run(change).do(post, "x", async).is(202, "pending")
	}
	n.configure(policy(mayWrite + " + approvers: 2"))
	run(asIs).do(post, "x", async).is(202, "pending")
	equal(t, "sent", a.log(), "POST /orders, POST /orders")
}

func TestAStandingDenialAnswersAtOnceAndIsAudited(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	task := n.task(mayWrite)
	task.Owner = "1000/ann"
	g := n.boot(task, Ledger{})
	id := n.standOn(g, api.Deny)
	n.configure(policy(mayWrite + " + approvers: 0"))
	for range 3 {
		equal(t, "error", g.do(post, "x").is(403, "denied by ada, with standing denial "+id+": not now").own.Error, "denied")
	}
	equal(t, "proposals", n.proposals(), 1)
	equal(t, "traffic", n.traffic(), "")
	last := n.records(audit.Request)[3]
	equal(t, "the record", last.Verdict+" "+last.Standing+" "+last.Principal, "deny "+id+" ada")
	g.do(post, "y").is(200)

	g.session.Rehearse(plan.Draft{Step: "order"})
	g.do(post, "x").is(403, "standing denial "+id)
	equal(t, "proposals after a plan", n.proposals(), 2)
}
