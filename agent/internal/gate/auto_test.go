package gate

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

const (
	pumpLine  = "write: POST https://pump.test/run"
	startPump = "POST https://pump.test/run"
	sendsJSON = "Content-Type: application/json"
)

func pumpBounds(most int, limit string) string {
	return fmt.Sprintf("%s + auto: {schema: {type: object, properties: {seconds: {type: integer, maximum: %d}}}, limit: %s}", pumpLine, most, limit)
}

// askedAbout denies the proposal that asks, which must say what it has missed.
func (n *node) askedAbout(write *pending, missed string) {
	n.t.Helper()
	e := n.asking()
	contains(n.t, e.Missed, missed)
	equal(n.t, "what has approved it", e.ApprovedBy, nil)
	n.decide(e, api.Deny)
	write.answer().is(403)
}

func TestAWriteInsideTheBoundsGoesAtOnceAndAnyOtherAsks(t *testing.T) {
	n := newNode(t)
	pump := n.https("pump.test", echo)
	n.configure(policy(pumpBounds(600, "2/d")))
	g := n.run("write: https://pump.test/**")

	g.do(startPump, `{"seconds":600}`, sendsJSON).is(200, `POST /run {"seconds":600}`)
	decision := n.records(audit.Decision)[0]
	equal(t, "the record", decision.Principal+" "+decision.Verdict+" "+decision.Rule, "policy approve "+pumpLine)
	equal(t, "approved by", *must(n.Proposals.Get(decision.Proposal)).ApprovedBy, api.Advance{Kind: api.AdvanceAuto, By: pumpLine})

	n.askedAbout(g.start(startPump, `{"seconds":601}`, sendsJSON), "maximum: 600")
	n.askedAbout(g.start(startPump, `{"seconds":9999,"seconds":1}`, sendsJSON), "two ways")
	n.askedAbout(g.start(startPump, `{"seconds":1}`+strings.Repeat(" ", 1<<17)+"x", sendsJSON), "larger")
	n.askedAbout(g.start(startPump+"?seconds=9999", `{}`, sendsJSON), "does not name")
	g.do(startPump, `{}`, sendsJSON, "X-HTTP-Method-Override: DELETE").is(400)

	// What a person approves takes nothing from the limit, which all tasks share.
	write := g.start(startPump, `{"seconds":700}`, sendsJSON)
	n.decide(n.asking(), api.Approve)
	write.answer().is(200)
	n.run(pumpLine).do(startPump, `{"seconds":5}`, sendsJSON).is(200)
	n.askedAbout(n.run(pumpLine).start(startPump, `{"seconds":5}`, sendsJSON), "the limit of 2/d")

	n.configure(policy("read: https://a.test/", pumpBounds(900, "2/2d")))
	n.askedAbout(g.start(startPump, `{"seconds":5}`, sendsJSON), "the limit of 2/2d")
	equal(t, "requests", len(pump.requests()), 3)
}

func TestWritesAtOnceDoNotPassALimit(t *testing.T) {
	n := newNode(t)
	pump := n.https("pump.test", echo)
	n.configure(policy(pumpBounds(600, "4/d")))
	g := n.run(pumpLine)
	var writing sync.WaitGroup
	for i := range 20 {
		writing.Go(func() { g.do(startPump, fmt.Sprintf(`{"seconds":%d}`, i), sendsJSON, "Prefer: respond-async") })
	}
	writing.Wait()
	states := map[api.ProposalState]int{}
	for _, e := range must(n.Proposals.Latest(100)) {
		states[n.until(e.ID, func(e *approval.Entry) bool { return e.State != api.Approved }).State]++
	}
	equal(t, "states", fmt.Sprint(states, len(pump.requests())), "map[pending:16 sent:4] 4")
}

func TestAutoApprovesNoWriteThatMayRepeat(t *testing.T) {
	n := newNode(t)
	pump := n.https("pump.test", echo)
	n.configure(policy(pumpBounds(600, "9/d")))
	g := n.run(pumpLine)
	g.do(startPump, `{"seconds":1}`, sendsJSON).is(200)
	g.stop()
	rewound, restored, inspected := *g.task, n.task(pumpLine), n.task(pumpLine)
	rewound.Attempt, restored.Restored, inspected.InspectOnly = 1, true, true
	for task, missed := range map[*Task]string{&rewound: "may repeat", restored: "may repeat", inspected: "copy of a task"} {
		n.askedAbout(n.boot(task, Ledger{}).start(startPump, `{"seconds":2}`, sendsJSON), missed)
	}
	equal(t, "requests", len(pump.requests()), 1)
}

func TestBoundsThatChangeBeforeAWriteGoesHoldForIt(t *testing.T) {
	for changed, want := range map[string]string{
		pumpBounds(599, "2/d"):                     "pending: the body does not meet the schema's maximum: 599",
		pumpBounds(600, "1/d"):                     "pending: the limit of 1/d",
		pumpLine:                                   "pending: ",
		pumpBounds(900, "9/d"):                     "sent: ",
		pumpBounds(600, "2/d") + " + approvers: 2": "sent: ",
		pumpLine + " + approvers: 0":               "sent: ",
	} {
		t.Run(changed, func(t *testing.T) {
			n := newNode(t)
			pump := n.https("pump.test", echo)
			n.configure(policy(pumpBounds(600, "2/d")))
			g := n.run(pumpLine)
			g.do(startPump, `{"seconds":1}`, sendsJSON).is(200)
			n.route(pump.address, "")
			id := g.do(startPump, `{"seconds":600}`, sendsJSON, "Prefer: respond-async").is(202).own.Proposal
			n.until(id, func(e *approval.Entry) bool { return strings.Contains(e.Reason, "no route") })
			n.configure(policy(changed))
			n.route(pump.address, pump.address)
			n.Proposals.Retry()
			e := n.until(id, func(e *approval.Entry) bool { return e.State != api.Approved })
			contains(t, string(e.State)+": "+e.Missed, want)
			if e.State.Asks() {
				equal(t, "requests", len(pump.requests()), 1)
				n.decide(e, api.Approve)
				n.until(id, func(e *approval.Entry) bool { return e.State == api.Sent })
			}
		})
	}
}

func TestAPreapprovedLineMakesNoCeiling(t *testing.T) {
	n := newNode(t)
	n.https("pump.test", echo)
	n.configure("preapproved:\n" + lines(pumpLine+" + auto: {body: [go]}", "write: https://pump.test/mcp + api: mcp + tools: [stop] + approvers: 0"))
	g := n.run("read: https://pump.test/**", "write: https://pump.test/**")
	g.do("GET https://pump.test/level", "").is(200)
	g.do(startPump, "go").is(200)
	n.askedAbout(g.start(startPump, "flood"), "not one of")
	n.askedAbout(g.start("POST https://pump.test/drain", "go"), "")
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q}}`
	g.do("POST https://pump.test/mcp", fmt.Sprintf(call, "stop"), sendsJSON).is(200)
	n.askedAbout(g.start("POST https://pump.test/mcp", fmt.Sprintf(call, "flood"), sendsJSON), "")

	stranger := n.task(pumpLine)
	stranger.Trusted = false
	n.boot(stranger, Ledger{}).do(startPump, "go").is(403, "policy")
}
