package approval

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

// standingFixture has users who may approve until they are demoted.
type standingFixture struct {
	*fixture
	demoted string
}

func newStandingFixture(t *testing.T) *standingFixture {
	f := &standingFixture{fixture: newFixture(t, today)}
	f.boot("first", today, false)
	return f
}

func (f *standingFixture) boot(id string, date time.Time, synced bool) {
	f.restart(date)
	f.clock.boot, f.clock.synced = id, func() bool { return synced }
	f.Standing.Users = func(by Approver) bool { return by.Name != f.demoted }
}

// try proposes the same write from a new run of ann's task, apart from what the changes make of it.
func (f *standingFixture) try(changes ...func(*Entry)) (*Entry, error) {
	e := &Entry{Proposal: api.Proposal{Task: store.NewID(), TaskName: "water", Owner: "ann", Method: "POST", URL: "https://pump.test/", Approvers: 1}}
	e.SetPreview("a preview", "an effect")
	for _, change := range changes {
		change(e)
	}
	e.Digest = api.WriteDigest(e.Method, e.URL, e.Header, e.Secret, sha256.New().Sum(nil))
	return f.Add(e, nil, 30*day, Limits{Task: 100, Node: 1000})
}

func (f *standingFixture) write(changes ...func(*Entry)) *Entry {
	f.t.Helper()
	e, err := f.try(changes...)
	must(f.t, err)
	return e
}

func nothing(*audit.Tx) error { return nil }

func (f *standingFixture) tryStanding(e *Entry, verdict api.Verdict, name string, term Term) (*Entry, error) {
	return f.Standing.Decide(e.Decide(verdict, "as said"), Approver{Name: name}, term, nothing)
}

// stand decides for an hour.
func (f *standingFixture) stand(e *Entry, verdict api.Verdict, name string) api.StandingVote {
	f.t.Helper()
	e, err := f.tryStanding(e, verdict, name, Term{Length: time.Hour})
	must(f.t, err)
	return e.Standing[len(e.Standing)-1]
}

func (f *standingFixture) listed() []api.Standing {
	listed, err := f.Standing.List()
	must(f.t, err)
	return listed
}

// story is what the log says of a standing decision.
func (f *standingFixture) story(id string) (told string) {
	page, err := f.db.Query(audit.Query{Text: fmt.Sprintf(`"standing":%q`, id)})
	must(f.t, err)
	for _, r := range page.Records {
		told = strings.TrimSpace(fmt.Sprint(r.Kind, " ", r.State, " ", r.Principal)) + "; " + told
	}
	return told
}

func failsWith(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func twoApprovers(e *Entry) { e.Approvers = 2 }

func TestAStandingApprovalCoversOnlyIdenticalWrites(t *testing.T) {
	f := newStandingFixture(t)
	others := map[string]func(*Entry){
		"another URL":            func(e *Entry) { e.URL += "?fast" },
		"another header":         func(e *Entry) { e.Header = map[string][]string{"X-Force": {"1"}} },
		"another secret":         func(e *Entry) { e.Secret = "ROOT" },
		"another owner":          func(e *Entry) { e.Owner = "bob" },
		"another name":           func(e *Entry) { e.TaskName = "drain" },
		"a child with that name": func(e *Entry) { e.Root = "other" },
		"another effect":         func(e *Entry) { e.SetPreview("a preview", "another effect") },
		"no effect":              func(e *Entry) { e.SetPreview("a preview", "") },
		"a possible repeat":      (*Entry).RequirePerson,
		"a connection":           func(e *Entry) { e.Opaque = true },
	}
	earlier := map[string]*Entry{}
	for name, change := range others {
		earlier[name] = f.write(change)
	}
	waiting := f.write()
	made := f.stand(f.write(), api.Approve, "ada")
	equal(t, "waiting proposals that it approved", made.Also, 1)
	f.want(waiting, api.Approved)
	equal(t, "a later one is approved by", *f.want(f.write(), api.Approved).ApprovedBy, api.Advance{Kind: api.AdvanceStanding, By: "ada", ID: made.ID})
	for name, change := range others {
		equal(t, name, f.write(change).State, api.Pending)
		f.want(earlier[name], api.Pending)
	}
	equal(t, "uses", f.listed()[0].Used, 2)

	f.runFor(time.Hour)
	f.want(f.write(), api.Pending)
	equal(t, "listed after its time", len(f.listed()), 0)
	equal(t, "the log", f.story(made.ID), "standing began ada; decision approved ada; decision approved ada; ")
}

func TestAnUnnamedTaskSharesNoStandingDecision(t *testing.T) {
	f := newStandingFixture(t)
	unnamed := func(e *Entry) { e.TaskName = "" }
	first := f.write(unnamed)
	f.stand(first, api.Approve, "ada")
	f.want(f.write(unnamed), api.Pending)
	f.want(f.write(unnamed, func(e *Entry) { e.Task, e.Occurrence = first.Task, 1 }), api.Approved)
}

func TestAnApprovalFromAnotherNodeCoversOnlyWhatWasShown(t *testing.T) {
	f := newStandingFixture(t)
	previewed := func(text, effect string) func(*Entry) { return func(e *Entry) { e.SetPreview(text, effect) } }
	seen := f.want(f.write(previewed("OPEN \xff", "")), api.Pending)
	given := api.NewStanding{IdenticalWrites: seen.Identical(), Verdict: api.Approve, Shown: seen.ShownHash()}
	must(t, f.Standing.Add(given, Approver{Name: "ada"}, Term{Length: time.Hour}, nothing))
	f.want(f.write(previewed("OPEN \xff", "")), api.Approved)
	f.want(f.write(previewed("FLOOD", "")), api.Pending)
	f.want(f.write(previewed("OPEN \xff", "an effect")), api.Pending)
}

func TestAStandingApprovalIsOnePersonsVote(t *testing.T) {
	f := newStandingFixture(t)
	first := f.write(twoApprovers)
	f.decide(first, api.Approve, "ada")
	f.stand(first, api.Approve, "ada") // which makes her vote stand, and adds none
	f.want(first, api.Pending)
	second := f.want(f.write(twoApprovers), api.Pending)
	f.refuses(second.Decide(api.Approve, ""), "ada", "approved it already")
	f.decide(second, api.Approve, "bob")
	equal(t, "it counts as approved in advance", f.want(second, api.Approved).ApprovedBy != nil, false)

	f.stand(f.write(twoApprovers), api.Approve, "bob")
	f.want(first, api.Approved)
	equal(t, "votes", fmt.Sprint(slices.Sorted(slices.Values(f.want(f.write(twoApprovers), api.Approved).Votes))), "[ada bob]")

	f.demoted = "bob"
	halfway := f.want(f.write(twoApprovers), api.Pending)
	f.demoted = "ada"
	f.decide(halfway, api.Approve, "cy")
	equal(t, "votes once ada's has lapsed", fmt.Sprint(f.want(halfway, api.Pending).Votes), "[cy]")
}

func TestAStandingVoteDoesNotMakeEachRepeatNews(t *testing.T) {
	f := newStandingFixture(t)
	valve := func(e *Entry) { e.Approvers, e.ScopedKeys = 2, []string{"valve"} }
	first := f.write(valve)
	f.stand(first, api.Approve, "ada")
	f.write(valve)
	equal(t, "the third was first asked as", f.want(f.write(valve), api.Pending).FirstAsked, first.ID)
}

func TestAnUnsentWriteAsksAgainWhenItsStandingApprovalEnds(t *testing.T) {
	for name, end := range map[string]func(*standingFixture, string){
		"removed": func(f *standingFixture, id string) {
			must(f.t, f.Standing.Remove(id[:4], Approver{Name: "bob"}, nothing))
		},
		"expired": func(f *standingFixture, _ string) { f.runFor(time.Hour) },
		"demoted": func(f *standingFixture, _ string) { f.demoted = "ada" },
		"ended":   func(f *standingFixture, _ string) { must(f.t, f.Standing.EndAll("restored")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newStandingFixture(t)
			seen := f.write()
			made := f.stand(seen, api.Approve, "ada")
			claimed, swept := f.write(), f.write()
			end(f, made.ID)
			equal(t, "the claim fails", Overtaken(f.Claim(claimed)), true)
			_, err := f.Standing.sweep()
			must(t, err)
			for _, e := range []*Entry{claimed, swept} {
				if e = f.want(e, api.Pending); len(e.Votes) > 0 || e.ApprovedBy != nil || !strings.Contains(e.Reason, made.ID) {
					t.Errorf("it is %+v", e.Proposal)
				}
			}
			must(t, f.Claim(f.want(seen, api.Approved))) // ada looked at this one herself
		})
	}
}

func TestAStaleProposalLosesItsStandingVote(t *testing.T) {
	f := newStandingFixture(t)
	made := f.stand(f.write(), api.Approve, "ada")
	e := f.write()
	must(t, f.Reconsider(e.ID, &Reconsider{State: api.Stale, Preview: "worse", Effect: "worse"}))
	f.decide(f.want(e, api.Stale), api.Approve, "ada")
	must(t, f.Standing.Remove(made.ID, Approver{Name: "ada"}, nothing))
	must(t, f.Claim(f.want(e, api.Approved)))
}

func TestAStandingDenialMakesNoProposals(t *testing.T) {
	f := newStandingFixture(t)
	approval := f.stand(f.write(), api.Approve, "bob")
	waiting := f.write((*Entry).RequirePerson)
	made := f.stand(f.write((*Entry).RequirePerson), api.Deny, "ada")
	equal(t, "the reason", f.want(waiting, api.Denied).Reason, "denied by ada, with standing denial "+made.ID+": as said")
	equal(t, "bob's approval", f.story(approval.ID), "standing began bob; standing removed ada; ")
	for _, change := range []func(*Entry){(*Entry).RequirePerson, func(e *Entry) { e.Approvers = 0 }, func(e *Entry) { e.Effect = "other" }} {
		_, err := f.try(change)
		equal(t, "denied", errors.As(err, new(*DeniedError)), true)
	}
	all, err := f.Latest(100)
	must(t, err)
	equal(t, "proposals", len(all), 3)

	failsWith(t, f.Standing.Add(api.NewStanding{IdenticalWrites: waiting.Identical(), Verdict: api.Approve}, Approver{Name: "bob"}, Term{Length: day}, nothing),
		"remove that first")
	failsWith(t, f.Standing.Remove(made.ID, Approver{Name: "bob"}, nothing), "only ada and an admin")
	must(t, f.Standing.Remove(made.ID, Approver{Name: "bob", Admin: true}, nothing))
	f.want(f.write(), api.Pending)
	failsWith(t, f.Standing.Remove(made.ID, Approver{Name: "ada"}, nothing), "not found")
}

func TestStandingTimeFailsClosed(t *testing.T) {
	for name, c := range map[string]struct {
		boot             string
		synced           bool
		off              time.Duration // by the date
		approves, denies bool
	}{
		"a restart, and the date jumped ahead": {"first", false, 400 * day, true, true},
		"a restart, and the date jumped back":  {"first", false, -400 * day, true, true},
		"a reboot of unknown length":           {"second", false, time.Minute, false, true},
		"a short reboot":                       {"second", true, time.Minute, true, true},
		"a long reboot":                        {"second", true, 2 * time.Hour, false, false},
		"a reboot, and the date went back":     {"second", true, -time.Minute, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newStandingFixture(t)
			f.boot("first", today, c.synced)
			drain := func(e *Entry) { e.TaskName = "drain" }
			f.stand(f.write(), api.Approve, "ada")
			f.stand(f.write(drain), api.Deny, "ada")
			f.runFor(40 * time.Minute)
			stopped, stop := context.WithCancel(t.Context())
			stop()
			f.Standing.Run(stopped)

			f.boot(c.boot, today.Add(c.off), c.synced)
			equal(t, "approves", f.write().State == api.Approved, c.approves)
			_, err := f.try(drain)
			equal(t, "denies", err != nil, c.denies)
			f.runFor(20 * time.Minute)
			f.want(f.write(), api.Pending)
			f.want(f.write(drain), api.Pending)
		})
	}
}

func TestAStandingDecisionThatIsOverIsRemovedAndAudited(t *testing.T) {
	f := newStandingFixture(t)
	made := f.stand(f.write(), api.Approve, "ada")
	unsent := f.write()
	f.runFor(time.Hour)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Standing.Run(ctx) })
	f.await(unsent, is(api.Pending))
	stop()
	running.Wait()
	equal(t, "the log", f.story(made.ID), "standing began ada; decision approved ada; standing expired; proposal pending; ")
}

func TestDecidingAgainRenewsOnlyWhatStillStands(t *testing.T) {
	f := newStandingFixture(t)
	first, covered := f.write(), f.write()
	made := f.stand(first, api.Approve, "ada")
	f.runFor(50 * time.Minute)
	equal(t, "its id", f.stand(covered, api.Approve, "ada").ID, made.ID)
	f.runFor(50 * time.Minute)
	f.want(f.write(), api.Approved)
	_, err := f.tryStanding(first, api.Approve, "bob", Term{Length: time.Hour})
	failsWith(t, err, "approved already")
	must(t, f.Standing.Remove(made.ID, Approver{Name: "ada"}, nothing))
	_, err = f.tryStanding(first, api.Approve, "ada", Term{Length: time.Hour})
	failsWith(t, err, "approved already")
}

func TestWhatCannotStandIsNotDecidedAtAll(t *testing.T) {
	f := newStandingFixture(t)
	for why, change := range map[string]func(*Entry){
		"it is a plan":       func(e *Entry) { e.Method = api.MethodPlan },
		"it is a connection": func(e *Entry) { e.Opaque = true },
		"upgrade the node":   func(e *Entry) { e.Owner = "" },
	} {
		e := f.write(change)
		_, err := f.tryStanding(e, api.Approve, "ada", Term{Length: time.Hour})
		failsWith(t, err, why)
		f.want(e, api.Pending)
	}
	e := f.write()
	timed := e.Decide(api.Approve, "")
	timed.For = units.Duration(time.Hour)
	f.refuses(timed, "ada", "with --for")
	_, err := f.tryStanding(e, api.Approve, "ada", Term{Length: -time.Minute})
	failsWith(t, err, "its time was over")

	for i := range MaxStanding {
		writes := api.IdenticalWrites{Owner: "ann", Digest: fmt.Sprint(i)}
		must(t, f.db.Commit(func(tx *audit.Tx) error {
			r := f.Standing.newRow(writes, api.Deny, "", Approver{Name: "bob"}, time.Hour)
			return standingRows.Put(tx.Tx, r.key(), r)
		}))
	}
	_, err = f.tryStanding(e, api.Approve, "ada", Term{Length: time.Hour})
	failsWith(t, err, "which is the most")
	f.want(e, api.Pending)
	f.runFor(time.Hour)
	f.stand(e, api.Approve, "ada")
}

func TestALateDenialEndsOnlyItsOwnProposal(t *testing.T) {
	f := newStandingFixture(t)
	e := f.write()
	_, err := f.tryStanding(e, api.Deny, "ada", Term{Length: -time.Minute})
	must(t, err)
	f.want(e, api.Denied)
	f.want(f.write(), api.Pending)
}

func TestWithoutADateAnApprovalCountsFromItsProposal(t *testing.T) {
	f := newStandingFixture(t)
	undated := Term{Length: time.Hour, Undated: true}
	old := f.write()
	f.runFor(30 * time.Minute)
	newer := f.write()
	f.runFor(40 * time.Minute)
	_, err := f.tryStanding(old, api.Approve, "ada", undated)
	failsWith(t, err, "set the node's clock")
	byLabel := api.NewStanding{IdenticalWrites: old.Identical(), Verdict: api.Approve}
	failsWith(t, f.Standing.Add(byLabel, Approver{Name: "ada"}, undated, nothing), "set its clock")
	_, err = f.tryStanding(newer, api.Approve, "ada", undated)
	must(t, err)
	f.want(f.write(), api.Approved)
	f.runFor(20 * time.Minute)
	f.want(f.write(), api.Pending)
}
