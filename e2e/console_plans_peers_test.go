//go:build peers

package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

const restockTask = `name: restock
grants: [write: "https://shop.test/**", write: "https://pump.test/**"]
steps:
  - run: |
      ask='-fsS -o /dev/null -H Prefer:respond-async -H Content-Type:application/json'
      curl $ask -d '{"seconds":60}' https://pump.test/run --next $ask -d '{"seconds":9000}' https://pump.test/run
  - name: order
    plan: true
    run: curl -fsS -X PUT -d '{"count":3}' 'https://shop.test/{seeds,pots,soil}'
`

func TestPeerTheConsoleShowsPlansAndBounds(t *testing.T) {
	eachBrowser(t, func(t *testing.T) {
		answer := make(chan struct{})
		u := newUpstream(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.RequestURI == "/pots" {
				select {
				case <-answer:
				case <-t.Context().Done():
				}
				w.WriteHeader(http.StatusConflict)
			}
			fmt.Fprintln(w, "3 of", r.URL.Path[1:])
		}), "shop.test", "pump.test")
		n := newNode(t, u.hosts+`name: pi
approvals: {hold: 1h}
policy:
  - {write: "https://shop.test/**", dry_run: {query: dry=1}}
  - write: POST https://pump.test/run
    auto: {schema: {type: object, properties: {seconds: {type: integer, maximum: 600}}}, limit: 10/d}`)
		b := newBrowser(t)
		b.open(n.ok("console"))
		n.ok("run", "-d", n.file("task.yaml", restockTask))
		b.press("Plan of the step order: 3 writes")
		b.await("None has been sent", "shop.test/soil", "3 of pots")
		b.look("plan")

		// A review drops its notes on a proposal once they no longer hold, and keeps those on the others.
		b.press("‹ Inbox")
		b.press("Review 2")
		b.await("None has been sent", "It is outside the policy's bounds")
		b.look("review-plan")
		b.eval(`document.querySelector("input[type=checkbox]").click()`) // the pump's
		b.press("Approve 1")
		b.await("being sent", "It is outside the policy's bounds")
		b.lacks("None has been sent")

		b.openProposal(n.proposals(), "plan:")
		const states = `[...document.querySelectorAll(".plan li")].map((write) => write.querySelector(".badge")?.innerText).join("|")`
		b.awaitValue(states, "done|awaiting the answer|")
		b.await("Being sent: 1 of 3 writes done")
		b.lacks("Deny")
		close(answer)
		b.awaitValue(states, "done|failed: 409|not sent")
		b.await("Not all of it was done", "stopped at write 2 of 3")
		b.lacks("None has been sent")
		b.look("plan-stopped")

		// Only Kubernetes tells that a write changes nothing, and only git and Kubernetes give diffs.
		b.eval(`Promise.all(["plan", "preview"].map((name) => import("./" + name + ".js"))).then(([{ plan }, { preview }]) => {
			const write = (name, more) => ({ method: "PUT", url: "https://k8s.test/" + name, ...more });
			const p = { method: "PLAN", url: "plan:x", state: "pending", preview: "@@ -1 +1 @@\n-replicas: 1\n+replicas: 1\r\n",
				plan: [write("same", { unchanged: true }), write("new"), write("hook", { no_dry_run: "it has no dry run" })] };
			document.querySelector("article").prepend(plan(p), preview({ proposal: p }));
		})`)
		b.await("1 write that changes nothing", "k8s.test/new", "Not rehearsed: it has no dry run")
		b.lacks("k8s.test/same", `\u{d}`)
		equal(t, "the lines marked as CRLF", b.eval(`[...document.querySelectorAll(".diff .crlf")].map((line) => line.textContent)`), "+replicas: 1")
		b.look("plan-folded")

		all := n.proposals()
		b.openProposal(all[:1], "/run")
		b.await("Sent. The answer was 200", "the bounds of the policy's line", "stopped Plan of the step order")
		b.look("auto")
		b.openProposal(all[1:], "/run")
		b.await("It is outside the policy's bounds", "600")
		b.look("missed")
	})
}
