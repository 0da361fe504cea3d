package gate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
)

// shop is an API with a declared dry run, and a guest that is rehearsing a step against it.
type shop struct {
	*node
	*guest
	refuse atomic.Pointer[string] // the start of a request line that gets a 422
	api    *upstream
}

func newShop(t *testing.T, terms string) *shop {
	s := &shop{node: newNode(t)}
	s.api = s.https("a.test", func(w http.ResponseWriter, r *http.Request) {
		if refused := s.refuse.Load(); refused != nil && strings.HasPrefix(r.Method+" "+r.RequestURI+" ", *refused) {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		echo(w, r)
	})
	s.configure(policy(mayWrite+" + dry_run: {query: dry=1}"+terms, "read: https://a.test/**"))
	s.guest = s.run(mayWrite, "read: https://a.test/**")
	s.session.Rehearse(plan.Draft{Step: "order"})
	return s
}

// realWrites leaves out reads and dry runs.
func (s *shop) realWrites() string {
	all := strings.Split(s.api.log(), ", ")
	return strings.Join(slices.DeleteFunc(all, regexp.MustCompile(`^GET|^HEAD|dry=1`).MatchString), ", ")
}

// finish ends the step, and gives the reason why it fails.
func (s *shop) finish(succeeded bool) <-chan string {
	failure := make(chan string, 1)
	go func() {
		why, _ := s.session.FinishRehearsal(s.node.t.Context(), succeeded, func(string, ...any) {})
		failure <- why
	}()
	return failure
}

func (s *shop) rehearseThree() {
	for _, path := range []string{"a", "b", "c"} {
		s.do("PUT https://a.test/"+path, path, asText).is(200, "PUT /"+path+"?dry=1")
	}
}

// unsearchable is a body for which no dry run is sent.
const unsearchable, asText = "dry=0", "Content-Type: text/plain"

func TestAPlanIsOneProposalAndIsSentInOrder(t *testing.T) {
	s := newShop(t, "")
	equal(t, "the mark", s.do("PUT https://a.test/b", "new", asText).is(200, "?dry=1 new").header.Get(ownHeader), "rehearsed")
	s.do("DELETE https://a.test/a", "").is(200)
	s.do("GET https://a.test/b", "").is(200, "new")
	s.do("GET https://a.test/a", "").is(404)
	equal(t, "a HEAD of it", s.start("HEAD https://a.test/a", "").head().StatusCode, 404)
	s.do("GET https://a.test/c", "").is(200, "GET /c")
	s.refuse.Store(new("PUT /bad"))
	s.do("PUT https://a.test/bad", "").is(422)
	equal(t, "proposals during the step", s.proposals(), 0)

	failure := s.finish(true)
	e := s.asking()
	s.awaitWaits(1)
	contains(t, e.Preview, "A plan of 2 writes", "[1] PUT https://a.test/b", "[2] DELETE https://a.test/a")
	equal(t, "writes before approval", s.realWrites(), "")
	s.decide(e, api.Approve)
	equal(t, "failure", receive(t, failure), "")
	equal(t, "writes", s.realWrites(), "PUT /b, DELETE /a")
	equal(t, "the second intent", s.records(audit.Send)[1].URL, "https://a.test/a")
	equal(t, "outcomes in the log", len(s.records(audit.Write)), 2)

	after := s.start("PUT https://a.test/b", "")
	s.decide(s.asking(), api.Deny)
	after.answer().is(403)
}

func TestAPlanThatIsDeniedOrWhoseStepFailsSendsNothing(t *testing.T) {
	for _, succeeded := range []bool{true, false} {
		t.Run(fmt.Sprint(succeeded), func(t *testing.T) {
			s := newShop(t, "")
			s.rehearseThree()
			failure, want := s.finish(succeeded), "were not proposed"
			if succeeded {
				s.decide(s.asking(), api.Deny)
				want = "denied by ada: as discussed"
			}
			contains(t, receive(t, failure), want)
			s.do("PUT https://a.test/d", "").is(403, want)
			s.do("GET https://a.test/a", "").is(200, "GET /a")
			equal(t, "writes", s.realWrites(), "")
		})
	}
}

func TestAPlanStopsAtItsFirstFailure(t *testing.T) {
	s := newShop(t, " + approvers: 0")
	s.rehearseThree()
	s.refuse.Store(new("PUT /b "))
	contains(t, receive(t, s.finish(true)), "stopped at write 2 of 3, with write 1 done", "answered 422: PUT /b b")
	equal(t, "writes", s.realWrites(), "PUT /a, PUT /b")
}

func TestAPlanIsCheckedAgainBeforeItsFirstWrite(t *testing.T) {
	s := newShop(t, "")
	s.rehearseThree()
	failure := s.finish(true)
	e := s.asking()
	s.refuse.Store(new("PUT /c"))
	s.decide(e, api.Approve)
	e = s.until(e.ID, func(e *approval.Entry) bool { return e.State == api.Stale })
	contains(t, e.Preview, "answered with 422")

	s.configure(policy(mayWrite+" + dry_run: {query: dry=1}", "deny: https://a.test/c"))
	s.decide(e, api.Approve)
	contains(t, receive(t, failure), "no longer allowed")
	equal(t, "writes", s.realWrites(), "")
}

func TestAWriteWithoutADryRunClosesThePlan(t *testing.T) {
	s := newShop(t, "")
	s.rehearseThree()
	gaveUp := s.start("POST https://a.test/pay", unsearchable, asText)
	s.awaitWaits(1)
	gaveUp.Close()
	s.awaitWaits(0)
	e := s.asking()
	contains(t, e.Preview, "[4] POST https://a.test/pay", "It was not rehearsed")
	next := s.start("PUT https://a.test/d", "")
	s.awaitWaits(1)
	s.decide(e, api.Approve)
	next.answer().is(200, "dry=1")
	s.do("POST https://a.test/pay", unsearchable, asText).is(200, "POST /pay dry=0")
	equal(t, "writes", s.realWrites(), "PUT /a, PUT /b, PUT /c, POST /pay")

	failure := s.finish(true)
	e = s.asking()
	equal(t, "writes in the second plan", len(e.Plan), 1)
	s.decide(e, api.Approve)
	equal(t, "failure", receive(t, failure), "")
}

func TestAClosingWriteIsNotSentAfterAFailure(t *testing.T) {
	s := newShop(t, " + approvers: 0")
	s.rehearseThree()
	s.refuse.Store(new("PUT /c "))
	s.do("POST https://a.test/pay", unsearchable, asText).is(403, "was not sent", "stopped at write 3 of 4")
	contains(t, receive(t, s.finish(true)), "writes 1 to 2 done")
}

func TestAConnectionIsApprovedWithThePlanBeforeIt(t *testing.T) {
	s := newShop(t, "")
	s.list("db.test", s.plain(echo).address, "")
	s.configure(policy(mayWrite+" + dry_run: {query: dry=1}", "tcp: db.test:5432"))
	s.guest = s.run(mayWrite, "tcp: db.test:5432")
	s.session.Rehearse(plan.Draft{Step: "order"})
	s.rehearseThree()
	conn := s.open(channel.KindTCP, channel.Endpoint{Host: "db.test", Port: 5432})
	e := s.asking()
	equal(t, "the last of the plan", e.Plan[3].URL, "tcp://db.test:5432")
	s.decide(e, api.Approve)
	check(conn.Receive(&struct{}{}))
	equal(t, "writes", s.realWrites(), "PUT /a, PUT /b, PUT /c")

	s.open(channel.KindTCP, channel.Endpoint{Host: "db.test", Port: 5432})
	equal(t, "a second connection asks", s.asking().Opaque, true)
}

func TestAClientThatPollsForARehearsedChangeClosesThePlan(t *testing.T) {
	s := newShop(t, " + approvers: 0")
	s.rehearseThree()
	for range maxPolls {
		s.do("GET https://a.test/a", "").is(200, "dry=1")
	}
	s.do("GET https://a.test/a", "").is(200, "GET /a")
	equal(t, "writes", s.realWrites(), "PUT /a, PUT /b, PUT /c")
}

func TestARestoredRehearsalMakesTheSamePlan(t *testing.T) {
	s := newShop(t, "")
	s.rehearseThree()
	ledger, draft := s.session.Snapshot()
	failure := s.finish(true)
	s.decide(s.asking(), api.Approve)
	receive(t, failure)

	var stored plan.Draft
	check(json.Unmarshal(must(json.Marshal(draft)), &stored))
	s.guest = s.boot(s.guest.task, ledger)
	s.session.Rehearse(stored)
	s.raw(channel.Request{ID: 3, Again: true, BodyLost: true}, wire("PUT https://a.test/c", "")).answer().is(200, "PUT /c?dry=1 c")
	equal(t, "failure", receive(t, s.finish(true)), "")
	equal(t, "proposals", s.proposals(), 1)
	equal(t, "writes", s.realWrites(), "PUT /a, PUT /b, PUT /c")
}

func TestARetryInARehearsalIsNotSentAgain(t *testing.T) {
	const async = "Prefer: respond-async"
	s := newShop(t, "")
	s.guest = s.boot(s.guest.task, Ledger{})
	leaveUnanswered := func(path string) {
		s.do("POST https://a.test/"+path, unsearchable, asText, async).is(202)
		e := s.asking()
		s.decide(e, api.Approve)
		s.until(e.ID, (*approval.Entry).Ready)
	}
	leaveUnanswered("before")
	s.session.Rehearse(plan.Draft{Step: "order"})
	leaveUnanswered("first")
	leaveUnanswered("second")
	for _, path := range []string{"before", "first", "second"} {
		s.do("POST https://a.test/"+path, unsearchable, asText, async).is(200, "POST /"+path)
	}
	equal(t, "writes", s.realWrites(), "POST /before, POST /first, POST /second")
	s.do("POST https://a.test/first", unsearchable, asText, async).is(202) // it has had its answer, so this one is new
	contains(t, receive(t, s.finish(false)), "its step failed", "earlier plans have done for real: 2")
}

func TestWritesThatAnotherPlanHoldsNeedAPerson(t *testing.T) {
	for _, name := range []string{"a fork", "parked as its plan went out"} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, " + approvers: 0")
			s.rehearseThree()
			task := s.guest.task
			ledger, draft := s.session.Snapshot()
			if name == "a fork" {
				task, ledger, draft = s.node.task(mayWrite), ledger.Forked(), draft.Forked()
			} else {
				equal(t, "failure", receive(t, s.finish(true)), "")
			}
			s.guest = s.boot(task, ledger)
			s.session.Rehearse(draft)
			s.do("PUT https://a.test/d", "").is(200)
			s.finish(true)
			equal(t, "it may repeat", s.asking().MayRepeat, true)
		})
	}
}

func TestARehearsalShowsNothingThatTheTaskMayNotRead(t *testing.T) {
	s := newShop(t, "")
	s.guest = s.run("write: PATCH https://a.test/**")
	s.session.Rehearse(plan.Draft{Step: "order"})
	s.do("GET https://a.test/customer", "").is(403)
	s.do("PATCH https://a.test/customer", "", "Prefer: respond-async").is(202)
	contains(t, s.asking().Preview, "may not read")
}

func TestAPlanPastItsSizeIsRefusedUnasked(t *testing.T) {
	for name, c := range map[string]struct {
		fit  int
		body string
	}{"writes": {plan.MaxWrites, ""}, "bytes": {7, strconv.Quote(strings.Repeat("x", 1<<20-2))}} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, "")
			for i := range c.fit {
				s.do(fmt.Sprint("PUT https://a.test/", i), c.body, "Content-Type: application/json").is(200)
			}
			s.do("PUT https://a.test/last", c.body, "Content-Type: application/json").is(413, "250 writes", "split the step")
			contains(t, receive(t, s.finish(true)), "too large")
			equal(t, "proposals", s.proposals(), 0)
		})
	}
}

func TestEachWriteOfAPlanCountsAgainstARate(t *testing.T) {
	s := newShop(t, " + approvers: 0 + rate: 4/d")
	s.rehearseThree()
	equal(t, "failure", receive(t, s.finish(true)), "")
	s.rates.fullAt = nil // as after a restart
	s.session.Rehearse(plan.Draft{Step: "again"})
	s.rehearseThree()
	contains(t, receive(t, s.finish(true)), "the rate of 4")
}
