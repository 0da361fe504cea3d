package approval

import (
	"strings"
	"testing"
	"time"
)

func TestApproversAreDistinctPrincipals(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 2)
	f.decide(e, Approve, "ada")
	f.restart(today)
	f.refuses(e.Decide(Approve, ""), "ada", "2 different approvers")
	equal(t, "a claim with one vote fails", Overtaken(f.Claim(f.want(e, Pending))), true)
	f.decide(e, Approve, "bob")
	f.want(e, Approved)
}

func TestOneDenialIsFinal(t *testing.T) {
	f := newFixture(t, today)
	for _, votes := range [][]string{{}, {"ada"}, {"ada", "bob"}} {
		e := f.propose(strings.Join(votes, ""), 2)
		for _, principal := range votes {
			f.decide(e, Approve, principal)
		}
		_, err := f.Decide(e.Decide(Deny, "too risky"), "cy")
		must(t, err)
		f.refuses(e.Decide(Approve, ""), "dee", "it is denied")
		equal(t, "reason", f.want(e, Denied).Reason, "denied by cy: too risky")
		equal(t, "a claim fails", Overtaken(f.Claim(e)), true)
	}
}

func TestADecisionNamesWhatWasSeen(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 1)
	for _, change := range []func(*Decision){
		func(d *Decision) { d.Node = "other.test" },
		func(d *Decision) { d.Revision++ },
		func(d *Decision) { d.Digest = "" },
		func(d *Decision) { d.PreviewHash = d.Digest },
	} {
		d := e.Decide(Approve, "")
		change(&d)
		f.refuses(d, "ada", "not what the decision names")
	}
	for _, verdict := range []Verdict{"", "yes", WasSent, WasNotSent} {
		f.refuses(e.Decide(verdict, ""), "ada", "it is pending")
	}
	equal(t, "votes", len(f.want(e, Pending).Votes), 0)
}

func TestStaleClearsTheVotes(t *testing.T) {
	f := newFixture(t, today)
	c := &courier{prepare: func() error { return &Reconsider{State: Stale, Preview: "another preview"} }}
	f.run(c)
	e := f.propose("a", 2)
	f.decide(e, Approve, "ada")
	f.decide(e, Approve, "bob")
	stale := f.await(e, is(Stale))
	equal(t, "revision", stale.Revision, 2)
	f.refuses(e.Decide(Approve, ""), "ada", "look at revision 2")
	f.decide(stale, Approve, "ada")
	equal(t, "votes", len(f.want(e, Stale).Votes), 1)

	equal(t, "approvers where none were needed", f.await(f.propose("b", 0), is(Stale)).Approvers, 1)
	equal(t, "writes", c.sent.Load(), 0)
}

func TestWithoutADateExpiryCountsRunningTime(t *testing.T) {
	f := newFixture(t, time.Unix(0, 0))
	e := f.propose("a", 3)
	f.setDate(today)
	f.decide(e, Approve, "ada")

	f.runFor(23 * time.Hour)
	f.run(&courier{})()
	f.restart(today)
	f.decide(e, Approve, "bob")

	f.restart(time.Unix(0, 0))
	f.runFor(time.Hour)
	f.run(&courier{})
	f.await(e, is(Expired))
}

func TestTheDateCountsOnlyWhileTheNodeWasOff(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 3)
	f.setDate(today.Add(2 * day))
	f.decide(e, Approve, "ada")
	f.restart(time.Unix(0, 0))
	f.decide(e, Approve, "bob")

	f.setDate(today.Add(2 * day))
	f.refuses(e.Decide(Approve, ""), "cy", "it is expired")
	f.restart(time.Unix(0, 0))
	f.refuses(e.Decide(Approve, ""), "cy", "it is expired")
}
