package approval

import (
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

func perDay(count int) *grant.Pass {
	return &grant.Pass{Line: "a line", Limits: []grant.Limit{{Key: "a line", Count: count, Per: day, Words: "the limit"}}}
}

// inBounds proposes a write that is inside the bounds, from a new task, with any supersede keys.
func (f *fixture) inBounds(pass *grant.Pass, keys ...string) *Entry {
	f.t.Helper()
	e := &Entry{ScopedKeys: keys, Proposal: api.Proposal{Task: store.NewID(), Digest: "same", Approvers: 1}}
	e, err := f.Add(e, nil, 30*day, Limits{Task: 1, Node: 1000, Auto: pass})
	must(f.t, err)
	return e
}

// goes reports whether one more write is approved and claimed.
func (f *fixture) goes(pass *grant.Pass) bool {
	f.t.Helper()
	e := f.inBounds(pass)
	if e.State == api.Approved {
		must(f.t, f.Claim(e))
	} else if e.Missed != "the limit is used up" {
		f.t.Errorf("it is %s, and missed %q", e.State, e.Missed)
	}
	return e.State == api.Approved
}

func TestALimitHoldsInEveryPeriod(t *testing.T) {
	f := newFixture(t, today)
	var went []int
	for hour := range 60 {
		if hour == 0 || hour >= 22 { // a day of the calendar would let seven through between 22 and 27
			if f.goes(perDay(4)) {
				went = append(went, hour)
			}
		}
		f.runFor(time.Hour)
	}
	if want := []int{0, 22, 23, 24, 25, 46, 47, 48, 49}; !slices.Equal(went, want) {
		t.Errorf("writes went in the hours %v, want %v", went, want)
	}
	_ = f.db.View(func(tx *bolt.Tx) error {
		if kept := autoSends.In(tx).Stats().KeyN; kept != 4 {
			t.Errorf("it keeps %d writes", kept)
		}
		return nil
	})
}

func TestALimitOutlastsRestartsAndWrongDates(t *testing.T) {
	for name, c := range map[string]struct {
		rebooted, synced bool
		off, ran         time.Duration // by the date; as the node has run since
		allowed          bool
	}{
		"a restart":                         {},
		"a restart, and the date jumps":     {synced: true, off: 400 * day},
		"a reboot, and the date jumps":      {rebooted: true, off: 400 * day},
		"a reboot into 1970":                {rebooted: true, synced: true, off: -56 * 365 * day},
		"a reboot, and 23 hours of running": {rebooted: true, ran: 23 * time.Hour},
		"a reboot, and a day of running":    {rebooted: true, ran: day, allowed: true},
		"a day off, by a clock that syncs":  {rebooted: true, synced: true, off: day, allowed: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, today)
			f.clock.boot, f.clock.synced = "first", func() bool { return c.synced }
			if !f.goes(perDay(1)) {
				t.Fatal("the first did not go")
			}
			f.restart(today.Add(c.off))
			f.clock.boot, f.clock.synced = map[bool]string{false: "first", true: "second"}[c.rebooted], func() bool { return c.synced }
			f.runFor(c.ran)
			if got := f.goes(perDay(1)); got != c.allowed {
				t.Errorf("one more goes: %t", got)
			}
		})
	}
}

func TestAWriteHoldsItsPlaceInALimitUntilItIsSentOrOver(t *testing.T) {
	f, pass := newFixture(t, today), perDay(1)
	f.want(f.inBounds(pass, "valve"), api.Approved)
	held := f.want(f.inBounds(pass, "valve"), api.Approved) // in place of the first
	f.runFor(2 * day)
	if f.goes(pass) {
		t.Error("a write went beside one that an outage holds back")
	}
	must(t, f.Claim(held))
	f.runFor(23 * time.Hour)
	if f.goes(pass) {
		t.Error("a write was counted from its approval, and not from its sending")
	}
	f.runFor(time.Hour)
	_, err := f.Decide(f.want(f.inBounds(pass), api.Approved).Decide(api.Deny, ""), "ada")
	must(t, err)
	if !f.goes(pass) {
		t.Error("a write that was denied still counts")
	}
}

func TestALoweredLimitHoldsForWritesThatAreApproved(t *testing.T) {
	f := newFixture(t, today)
	first, second := f.inBounds(perDay(2)), f.inBounds(perDay(2))
	for _, e := range []*Entry{first, second} {
		must(t, f.Reconsider(e.ID, &Reconsider{State: api.Approved, Pass: perDay(1)}))
	}
	must(t, f.Claim(first))
	if err := f.Claim(second); !Overtaken(err) {
		t.Errorf("the second claim got %v", err)
	}
	asks := f.want(second, api.Pending)
	if asks.ApprovedBy != nil || asks.Sending || !strings.Contains(asks.Missed, "used up") {
		t.Errorf("it is %+v", asks)
	}
	_, err := f.Decide(asks.Decide(api.Approve, ""), "ada")
	must(t, err)
	must(t, f.Claim(asks))
}

func TestAProposalNamesTheFirstOfTheIdenticalOnesThatNobodyHasAnswered(t *testing.T) {
	f := newFixture(t, today)
	next := func(digest string, approvers int) *Entry {
		e := &Entry{ScopedKeys: []string{"valve"}, Proposal: api.Proposal{Task: store.NewID(), Digest: digest, Approvers: approvers}}
		e, err := f.Add(e, nil, day, Limits{Task: 1, Node: 10})
		must(t, err)
		return e
	}
	first, second, third, other := next("a", 1), next("a", 1), next("a", 1), next("b", 2)
	_, err := f.Decide(other.Decide(api.Approve, ""), "ada")
	must(t, err)
	got := []string{first.FirstAsked, second.FirstAsked, third.FirstAsked, other.FirstAsked, next("b", 2).FirstAsked}
	if want := []string{"", first.ID, first.ID, "", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
