package approval

import (
	"crypto/sha256"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

func (f *fixture) proposeStrictly() *Entry {
	e := &Entry{Proposal: api.Proposal{Task: "task", Approvers: 1, StrictExpiry: true}}
	e.Digest = api.WriteDigest("", "", nil, "", sha256.New().Sum(nil))
	e, err := f.Add(e, nil, time.Hour, Limits{Task: 3, Node: 1000})
	must(f.t, err)
	return e
}

func TestAGrantsExpireFailsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		rebooted, syncedThen, syncedNow bool
		off                             time.Duration // by the date
		refusal                         string
	}{
		"the node restarted, and the date jumped": {off: 400 * day},
		"a reboot with a date that looks right":   {rebooted: true, off: time.Minute, refusal: "age is not known"},
		"a reboot, synced only before":            {rebooted: true, syncedThen: true, off: time.Minute, refusal: "age is not known"},
		"a reboot, synced only after":             {rebooted: true, syncedNow: true, off: time.Minute, refusal: "age is not known"},
		"a short reboot, synced":                  {rebooted: true, syncedThen: true, syncedNow: true, off: time.Minute},
		"a long one":                              {rebooted: true, syncedThen: true, syncedNow: true, off: 2 * time.Hour, refusal: "expire of 1h"},
		"the date went back":                      {rebooted: true, syncedThen: true, syncedNow: true, off: -time.Minute, refusal: "age is not known"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, today)
			f.clock.boot, f.clock.synced = "first", func() bool { return c.syncedThen }
			e := f.proposeStrictly()
			f.restart(today.Add(c.off))
			f.clock.boot, f.clock.synced = "first", func() bool { return c.syncedNow }
			if c.rebooted {
				f.clock.boot = "second"
			}
			if c.refusal == "" {
				f.decide(e, api.Approve, "ada")
				must(t, f.Claim(e))
				return
			}
			f.refuses(e.Decide(api.Approve, ""), "ada", c.refusal)
			f.want(e, api.Expired)
		})
	}
}

func TestTimeThatTheNodeWasDownCountsWithinABoot(t *testing.T) {
	f := newFixture(t, today)
	f.clock.boot = "first"
	e := f.proposeStrictly()
	_, err := f.update(e.ID, func(e *Entry, _ *audit.Tx) error { e.CreatedMoment.Uptime -= time.Hour; return nil })
	must(t, err)
	f.restart(today)
	f.clock.boot = "first"
	f.refuses(e.Decide(api.Approve, ""), "ada", "expire of 1h")
}

func TestAWriteThatAgesWhileItConnectsIsNotSent(t *testing.T) {
	f := newFixture(t, today)
	e := f.proposeStrictly()
	f.decide(e, api.Approve, "ada")
	c := &fakeSender{prepare: func() error { f.runFor(time.Hour); return nil }}
	equal(t, "the try is given up", Overtaken((&sendLoop{store: f.Store, sender: c}).attempt(t.Context(), e.ID, func() {})), true)
	f.run(c)
	f.await(e, is(api.Expired))
	equal(t, "writes", c.sent.Load(), 0)
}

func TestDecidingTwiceSaysWhatHappened(t *testing.T) {
	f := newFixture(t, today)
	c := &fakeSender{}
	f.run(c)
	e := f.propose("a", 1)
	f.decide(e, api.Approve, "ada")
	f.await(e, is(api.Sent))
	for _, verdict := range []api.Verdict{api.Approve, api.Deny} {
		f.refuses(e.Decide(verdict, ""), "bob", "it is sent already, on the word of ada, and was answered 201")
	}
	equal(t, "writes", c.sent.Load(), 1)
}

func TestADecisionCommitsWithItsCallersChange(t *testing.T) {
	f := newFixture(t, today)
	e, seen := f.propose("a", 1), errors.New("seen before")
	_, err := f.DecideWith(e.Decide(api.Approve, ""), "ada", func(*audit.Tx) error { return seen })
	equal(t, "the caller's error", errors.Is(err, seen), true)
	equal(t, "votes", strings.Join(f.want(e, api.Pending).Votes, ""), "")
}

func TestAWriteThatAgesWhileItsIntentIsStoredIsNotSent(t *testing.T) {
	f := newFixture(t, today)
	f.clock.synced = func() bool { return true }
	e := f.proposeStrictly()
	f.decide(e, api.Approve, "ada")
	f.restart(today)
	f.clock.boot, f.clock.synced = "second", func() bool { return true }
	f.clock.now = func() time.Time {
		if f.want(e, api.Approved).Sending {
			f.clock.now = func() time.Time { return today.Add(time.Hour) }
			return f.clock.now()
		}
		return today
	}
	c := &fakeSender{}
	must(t, (&sendLoop{store: f.Store, sender: c}).attempt(t.Context(), e.ID, func() {}))
	equal(t, "still sending", f.want(e, api.Expired).Sending, false)
	equal(t, "writes", c.sent.Load(), 0)
}
