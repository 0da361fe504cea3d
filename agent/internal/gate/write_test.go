package gate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
)

const (
	mayWrite = "write: https://a.test/**"
	post     = "POST https://a.test/orders"
	async    = "Prefer: respond-async"
)

func isSent(e *approval.Entry) bool { return e.State == api.Sent }

func TestAWriteWaitsForItsDecision(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run(mayWrite)
	write := g.start(post+"?n=1", "two pears", "X-Kept: 1")
	e := n.asking()
	contains(t, e.Preview, "two pears")
	equal(t, "traffic before approval", n.traffic(), "")
	n.decide(e, api.Approve)
	write.answer().is(200, "POST /orders?n=1 two pears")
	equal(t, "headers", fmt.Sprint(a.last().Header), "map[Content-Length:[9] X-Kept:[1]]")
	for _, kind := range []audit.Kind{audit.Request, audit.Decision, audit.Send, audit.Write} {
		equal(t, string(kind), n.records(kind)[0].Digest, e.Digest)
	}

	repeat := g.start(post+"?n=1", "two pears", "X-Kept: 1") // after an answer, it is a new one
	n.decide(n.asking(), api.Deny)
	equal(t, "error", repeat.answer().is(403, "denied by ada: as discussed").own.Error, "denied")
	equal(t, "sent", a.log(), "POST /orders?n=1")
}

func TestAClientThatLeavesAndRetriesMeetsItsProposal(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run(mayWrite)
	for try := range 3 {
		write := g.start(post, "x", fmt.Sprint("X-Stainless-Retry-Count: ", try))
		g.awaitWaits(1)
		write.Close()
		g.awaitWaits(0)
	}
	e := n.asking()
	n.decide(e, api.Approve)
	n.until(e.ID, isSent)
	g.do(post, "x").is(200, "POST /orders x")
	equal(t, "proposals", n.proposals(), 1)
	equal(t, "sent", a.log(), "POST /orders")
}

func TestACutBodyIsNotProposed(t *testing.T) {
	n := newNode(t)
	write := n.run(mayWrite).raw(channel.Request{}, wire(post, "", "Content-Length: 10")+"half")
	check(write.CloseWrite())
	equal(t, "error", write.answer().own.Error, "refused")
	equal(t, "proposals", n.proposals(), 0)
}

func TestADroppedWriteIsNotSentAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		a := n.https("a.test", func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if r.URL.Path == "/toggle" {
				panic(http.ErrAbortHandler)
			}
		}, protocol)
		g := n.run("read: https://a.test/state", "write: GET https://a.test/toggle")
		g.do("GET https://a.test/state", "").is(200) // leaves a connection on which Go would try a GET twice
		write := g.start("GET https://a.test/toggle", "")
		e := n.asking()
		n.decide(e, api.Approve)
		equal(t, "error", write.answer().is(502).own.Error, "unknown")
		equal(t, "a retry's proposal", g.do("GET https://a.test/toggle", "").is(502).own.Proposal, e.ID)
		equal(t, "sent", a.log(), "GET /state, GET /toggle")
		equal(t, "on the read's connection", a.requests()[0].RemoteAddr == a.last().RemoteAddr, false)
		n.decide(must(n.Proposals.Get(e.ID)), api.WasSent)
		g.do("GET https://a.test/toggle", "").is(409, "do not send it again")
	})
}

func TestAWriteStaysApprovedWhileItsUpstreamIsDown(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.route(a.address, "")
	write := n.run(mayWrite).start(post, "x")
	e := n.asking()
	n.decide(e, api.Approve)
	e = n.until(e.ID, func(e *approval.Entry) bool { return e.Reason != "" })
	equal(t, "state", e.State, api.Approved)
	contains(t, e.Reason, "no route to host")
	n.route(a.address, a.address)
	n.Proposals.Retry()
	write.answer().is(200)
	equal(t, "sent", a.log(), "POST /orders")
}

func TestAnApprovalIsJudgedByTodaysPolicy(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	write := n.run(mayWrite).start(post, "x")
	e := n.asking()
	n.configure(policy(mayWrite + " + approvers: 2"))
	n.decide(e, api.Approve)
	equal(t, "approvers", n.asking().Approvers, 2)
	n.configure(policy("read: https://a.test/**"))
	must(n.Proposals.Decide(e.Decide(api.Approve, ""), "bob"))
	write.answer().is(403, "no longer allowed")
	equal(t, "traffic", n.traffic(), "")
}

func TestRespondAsync(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run(mayWrite)
	poll := "GET " + g.do(post, "x", "Prefer: return=minimal, Respond-Async").is(202).header.Get("Location")
	g.do(poll, "").is(202, "pending")
	g.do(poll[:len(poll)-1], "").is(404)
	n.run(mayWrite).do(poll, "").is(404)
	e := n.asking()
	n.decide(e, api.Approve)
	n.until(e.ID, isSent)
	g.do(poll, "").is(200, "POST /orders x")
	equal(t, "Prefer", a.last().Header.Get("Prefer"), "return=minimal")
	equal(t, "sent", a.log(), "POST /orders")
}

func TestARestoredGuestAsksAgainByID(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	g := n.run(mayWrite)
	g.raw(channel.Request{ID: 7}, wire(post, "large"))
	g.awaitWaits(1)
	ledger := g.session.Ledger()
	g.stop()
	n.decide(n.asking(), api.Approve)

	again := func(g *guest, id uint64) *answer {
		return g.raw(channel.Request{ID: id, Again: true, BodyLost: true}, wire(post, "")).answer()
	}
	restored := n.boot(g.task, ledger)
	again(restored, 7).is(200, "POST /orders large")
	again(restored, 8).is(502, "send it again")
	again(n.run(mayWrite), 7).is(502, "send it again")
	again(n.boot(n.task(mayWrite), ledger), 7).is(502, "send it again") // even with the other task's ledger
	equal(t, "sent", a.log(), "POST /orders")
}

func TestARewindRepeatsNoWrite(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.configure(policy(mayWrite + " + approvers: 0"))
	g := n.run(mayWrite)
	g.do(post+"/1", "x").is(200)
	g.stop()
	rewound := *g.task
	rewound.Attempt++

	g = n.boot(&rewound, Ledger{})
	g.do(post+"/2", "y", async).is(202)
	e := n.asking()
	equal(t, "a similar write", fmt.Sprint(e.MayRepeat, e.Approvers, len(e.AlreadySent)), "true 1 1")
	g.do(post+"/1", "x").is(200, "POST /orders/1 x")
	equal(t, "replays", len(n.records(audit.Replay)), 1)
	g.do("POST https://a.test/notes", "z").is(200)
	equal(t, "sent", a.log(), "POST /orders/1, POST /notes")
}

func TestOnlyADeclaredDryRunGoesBeforeApproval(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", echo)
	n.configure(policy("write: https://a.test/orders + dry_run: {query: dry_run=true}", "write: https://a.test/other"))
	g := n.run(mayWrite)
	id := g.do("POST https://a.test/other", "{}", asJSON, async).is(202).own.Proposal
	n.decide(must(n.Proposals.Get(id)), api.Deny)
	equal(t, "traffic", n.traffic(), "")

	write := g.start(post+"?dry_run=false", "{}", asJSON)
	e := n.asking()
	contains(t, e.Preview, "POST /orders?dry_run=true {}")
	equal(t, "audited", n.records(audit.Preview)[0].URL, "https://a.test/orders?dry_run=true")
	n.decide(e, api.Approve)
	write.answer().is(200)
	equal(t, "sent", a.log(), "POST /orders?dry_run=true, POST /orders?dry_run=false")

	n.route(a.address, "")
	n.configure(policy(mayWrite + " + dry_run: {query: dry_run=true}"))
	g.do(post, "{}", asJSON).is(502, "not proposed")
}

func TestAWriteWithAHeaderThatCannotBeStoredIsRefusedUnasked(t *testing.T) {
	n := newNode(t)
	n.https("a.test", echo)
	n.run(mayWrite).do(post, "x", "X-Name: caf\xe9").is(400, "X-Name", "not UTF-8")
	equal(t, "proposals", n.proposals(), 0)
}

func TestASignedLinkKeepsItsSpelling(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol func(*httptest.Server)) {
		n := newNode(t)
		n.https("a.test", echo, protocol)
		g := n.run("read: https://a.test/f/**", "write: https://a.test/f/**")
		const link = "/f/notes%7E1|%2d.txt?sig=a%7Eb"
		g.do("GET https://a.test"+link, "").is(200, "GET "+link)
		write := g.start("PUT https://a.test"+link, "a")
		n.decide(n.asking(), api.Approve)
		write.answer().is(200, "PUT "+link)
	})
}

func TestASuggestedLineHasTheHostsSecret(t *testing.T) {
	n := newNode(t)
	n.bind(api.Binding{Host: "a.test"})
	refusal := n.run().do("POST https://a.test/api/v1/query", "query=up").is(403).own
	equal(t, "the lines", refusal.Grant+"\n"+refusal.OrRead,
		"- write: POST https://a.test/api/v1/query\n  secret: TOKEN\n- read: POST https://a.test/api/v1/query\n  secret: TOKEN")
}
