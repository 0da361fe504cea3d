package approval

import (
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
)

func TestApproversAreDistinctPrincipals(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 2)
	f.decide(e, api.Approve, "ada")
	f.restart(today)
	f.refuses(e.Decide(api.Approve, ""), "ada", "2 different approvers")
	equal(t, "a claim with one vote fails", Overtaken(f.Claim(f.want(e, api.Pending))), true)
	f.decide(e, api.Approve, "bob")
	f.want(e, api.Approved)
}

func TestOneDenialIsFinal(t *testing.T) {
	f := newFixture(t, today)
	for _, votes := range [][]string{{}, {"ada"}, {"ada", "bob"}} {
		e := f.propose(strings.Join(votes, ""), 2)
		for _, principal := range votes {
			f.decide(e, api.Approve, principal)
		}
		_, err := f.Decide(e.Decide(api.Deny, "too risky"), "cy")
		must(t, err)
		f.refuses(e.Decide(api.Approve, ""), "dee", "it is denied")
		equal(t, "reason", f.want(e, api.Denied).Reason, "denied by cy: too risky")
		equal(t, "a claim fails", Overtaken(f.Claim(e)), true)
	}
}

func TestADecisionNamesWhatWasSeen(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 1)
	for _, change := range []func(*api.Decision){
		func(d *api.Decision) { d.Node = "other.test" },
		func(d *api.Decision) { d.Revision++ },
		func(d *api.Decision) { d.Digest = "" },
		func(d *api.Decision) { d.PreviewHash = d.Digest },
	} {
		d := e.Decide(api.Approve, "")
		change(&d)
		f.refuses(d, "ada", "not what the decision names")
	}
	for _, verdict := range []api.Verdict{"", "yes", api.WasSent, api.WasNotSent} {
		f.refuses(e.Decide(verdict, ""), "ada", "it is pending")
	}
	equal(t, "votes", len(f.want(e, api.Pending).Votes), 0)
}

func TestStaleClearsTheVotes(t *testing.T) {
	f := newFixture(t, today)
	c := &fakeSender{prepare: func() error { return &Reconsider{State: api.Stale, Preview: "another preview"} }}
	f.run(c)
	e := f.propose("a", 2)
	f.decide(e, api.Approve, "ada")
	f.decide(e, api.Approve, "bob")
	stale := f.await(e, is(api.Stale))
	equal(t, "revision", stale.Revision, 2)
	f.refuses(e.Decide(api.Approve, ""), "ada", "look at revision 2")
	f.decide(stale, api.Approve, "ada")
	equal(t, "votes", len(f.want(e, api.Stale).Votes), 1)

	equal(t, "approvers where none were needed", f.await(f.propose("b", 0), is(api.Stale)).Approvers, 1)
	equal(t, "writes", c.sent.Load(), 0)
}

func TestWithoutADateExpiryCountsRunningTime(t *testing.T) {
	f := newFixture(t, time.Unix(0, 0))
	e := f.propose("a", 3)
	f.setDate(today)
	f.decide(e, api.Approve, "ada")

	f.runFor(23 * time.Hour)
	f.run(&fakeSender{})()
	f.restart(today)
	f.decide(e, api.Approve, "bob")

	f.restart(time.Unix(0, 0))
	f.runFor(time.Hour)
	f.run(&fakeSender{})
	f.await(e, is(api.Expired))
}

func TestTheDateCountsOnlyWhileTheNodeWasOff(t *testing.T) {
	f := newFixture(t, today)
	e := f.propose("a", 3)
	f.setDate(today.Add(2 * day))
	f.decide(e, api.Approve, "ada")
	f.restart(time.Unix(0, 0))
	f.decide(e, api.Approve, "bob")

	f.setDate(today.Add(2 * day))
	f.refuses(e.Decide(api.Approve, ""), "cy", "it is expired")
	f.restart(time.Unix(0, 0))
	f.refuses(e.Decide(api.Approve, ""), "cy", "it is expired")
}
