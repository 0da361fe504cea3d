//go:build peers

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// propose runs a task that makes a write for each "URL BODY", and does not wait for them.
func (n *node) propose(name string, writes ...string) {
	n.t.Helper()
	var requests []string
	for _, write := range writes {
		url, body, _ := strings.Cut(write, " ")
		requests = append(requests, fmt.Sprintf("-fsS -o /dev/null -H Prefer:respond-async -d %s https://%s", body, url))
	}
	n.ok("run", n.file("task.yaml", fmt.Sprintf("name: %s\ngrants: [{write: 'https://a.test/**'}, {write: 'https://down.test/**'}]\nsteps: [{run: 'curl %s'}]",
		name, strings.Join(requests, " --next "))))
}

// choose picks an option of a menu.
func (b *browser) choose(menu, value string) {
	b.t.Helper()
	b.awaitValue(fmt.Sprintf(`[...document.querySelectorAll("select[name=%s]")].some((menu) =>
		((menu.value = %q), menu.value === %[2]q && menu.dispatchEvent(new Event("change"))))`, menu, value), "true")
}

const (
	groupTitles = `[...document.querySelectorAll(".group h2")].map((title) => title.innerText).join("|")`
	listedRows  = `document.querySelectorAll(".asks li").length`
)

func targets(requests []request) (all []string) {
	for _, r := range requests {
		all = append(all, r.target)
	}
	return all
}

func TestPeerThirtyProposalsAreFilteredGroupedAndDecidedTogether(t *testing.T) {
	eachBrowser(t, func(t *testing.T) {
		u := newUpstream(t, nil, "a.test")
		n := newNode(t, "name: pi\n"+u.hosts)
		for _, name := range []string{"beans", "chard", "kale", "leeks", "peas"} {
			writes := []string{"a.test/pump ON"}
			for i := range 5 {
				writes = append(writes, fmt.Sprintf("a.test/%s/%d OPEN", name, i))
			}
			n.propose(name, writes...)
		}
		b := newBrowser(t)
		b.open(n.ok("console"))
		b.awaitValue(groupTitles, "peas|leeks|kale|chard|beans")

		// Back finds the place again, though the list has changed above it.
		const top = `[...document.querySelectorAll(".asks a")].find((a) => a.innerText.includes("chard/3")).getBoundingClientRect().top`
		const inPlace = "Math.round(" + top + " / 10) * 10" // a browser scrolls by whole pixels
		b.eval(`scrollBy(0, %s - 300)`, top)
		equal(t, "the row's place", b.eval(inPlace), "300")
		for _, back := range []func(){func() { b.eval("history.back()") }, func() { b.press("‹ Inbox") }} {
			b.press("chard/3")
			b.await("That is the whole body")
			n.ok("deny", "--yes", "--url", "*/peas/*")
			back()
			b.awaitValue(inPlace, "300")
			contains(t, b.eval("document.activeElement.innerText"), "chard/3")
		}
		b.look("inbox-by-task")

		// On a wide screen the list scrolls by itself, beside the proposal.
		b.do("resize", 1200, 740)
		b.press("leeks/4")
		b.await("That is the whole body", "chard/3")
		b.eval(`document.querySelector(".side").scrollBy(0, %s - 300)`, top)
		b.press("chard/3")
		b.awaitValue(`document.querySelector("h1.request")?.innerText + `+inPlace, "POST https://a.test/chard/3300")
		b.do("resize", 375, 740)

		b.eval(`location.hash = "#/inbox"`)
		b.choose("task", "kale")
		b.awaitValue(groupTitles+"+"+listedRows, "kale6")
		b.press("kale/2")
		b.await("That is the whole body")
		b.press("Deny")
		b.await("The agent gets to read this")
		b.keys("\n")
		b.press("Back to the inbox")
		b.awaitValue(groupTitles+"+"+listedRows, "kale5")

		// The decision covers what was shown and ticked: not a newcomer, nor one that was decided meanwhile.
		b.intercept("api/proposal?", `() => Promise.reject(new TypeError())`) // the review tries again
		b.press("Review 5")
		b.await("5 different requests", "kale/4", "OPEN", "Approve 5")
		n.propose("kale", "a.test/kale/late OPEN")
		n.ok("deny", "--yes", "--url", "*/kale/1")
		b.await("Approve 4")
		b.eval(`document.querySelector("input[type=checkbox]").click()`) // the pump's
		b.await("Approve 3")
		b.look("review-task")
		b.press("Approve 3")
		b.awaitValue(`document.body.innerText.split("answered 200").length - 1`, "3")
		b.await("1 of 5 still open")
		sent := targets(u.requests("POST"))
		slices.Sort(sent)
		equal(t, "writes", strings.Join(sent, " "), "/kale/0 /kale/3 /kale/4")

		b.press("Inbox")
		b.awaitValue(`document.querySelectorAll(".group").length`, "5")
		b.choose("by", "request")
		b.await("With none like them")
		b.look("inbox-by-request")
		b.press("Review 5")
		b.await("All are the same request", "beans", "peas", "Approve 5")
		equal(t, "previews", b.eval(`document.querySelectorAll(".preview").length`), "1")
		b.look("review-identical")
		b.press("Deny 5")
		b.await("Deny 5 proposals?")
		b.keys("the tank is empty\n")
		b.await("0 of 5 still open")
		for _, p := range n.proposals() {
			equal(t, "the reason is given for "+p.URL, strings.HasSuffix(p.Reason, "the tank is empty"), strings.HasSuffix(p.URL, "/pump"))
		}
		b.press("Back to the inbox")
		b.await("beans/0")
		equal(t, "the grouping", b.eval(`document.querySelector("[name=by]").value`), "request")

		b.press("beans/0")
		b.press("Decide for a time")
		b.await("identical writes of")
		b.choose("for", "8h")
		b.look("for-a-time")
		b.press("Decide")
		b.await("Sent. The answer was 200", "decided on identical writes for 8h")
		n.propose("beans", "a.test/beans/0 OPEN")
		b.openProposal(n.proposals()[31:], "/beans/0")
		b.await("Sent. The answer was 200", "a standing approval of")
	})
}

func TestPeerAProposalsPageSaysOnlyWhatIsTrueNow(t *testing.T) {
	eachBrowser(t, func(t *testing.T) {
		u, release := heldUpstream(t, "a.test")
		admin, b := newFleet(t), newBrowser(t)
		n := admin.enrol(newNode(t, u.hosts+wrongName(u, "down.test")+`policy:
  - {write: "https://a.test/two/*", approvers: 2}
  - {write: "https://a.test/*"}
  - {write: "https://down.test/*"}`), "pi", "--allow", "browser")
		n.propose("water", "down.test/x 1", "a.test/slow 1", "a.test/two/votes 1", "a.test/away 1", "a.test/left 1")
		all := n.proposals()
		b.open(admin.ok("console"))
		enrol := admin.enrolling(b)
		enrol("--role", "dispatch")
		b.press("Inbox")
		b.choose("by", "node")
		b.awaitValue(groupTitles, "pi")
		b.choose("on", "pi")
		b.awaitValue(`location.hash.includes("on=pi") && `+listedRows, "5")
		b.look("hub-inbox")
		b.press("Review 5")
		b.await("lacks the role approve")
		b.lacks("Approve 5", "Deny")
		b.openProposal(all, "/slow")
		b.await("lacks the role approve")
		equal(t, "buttons", b.eval(`document.querySelectorAll(".decide button").length`), "0")
		enrol("--role", "approve")

		n.ok("approve", all[0].ID)
		b.press("Approve")
		b.await("Sent, waiting for the answer.", "Approved, but not sent", "will be tried again", "Nothing else")
		b.lacks("Deny", "Approved, and not yet sent")
		b.look("sending")
		release()
		b.await("Sent. The answer was 200")

		// The approval counts, but its answer never comes. That must not hold up a denial.
		b.openProposal(all, "/two/votes")
		b.intercept("api/act", lostAnswer)
		b.press("Approve")
		b.await("1 of 2 approvals, yours among them")
		equal(t, "buttons", b.eval(`[...document.querySelectorAll(".decide button")].map((button) => button.innerText)`), "Deny")
		b.press("Deny") // while this person thinks of a reason, the second vote arrives
		b.await("The agent gets to read this")
		n.ok("approve", all[2].ID)
		b.await("Sent. The answer was 200")
		b.keys("\n")
		b.await("Your denial came too late", "This decision was not counted")

		// A decision waits for a node that is away, and is dropped. The next is overtaken at the board.
		n.stop()
		admin.awaitNode("pi", "offline")
		b.openProposal(all, "/away")
		b.press("Approve")
		b.await("'s approval waits for pi", "pi is offline. This is as of its last contact")
		b.look("waits")
		admin.ok("fleet", "commands", "cancel", decode[[]order](admin.node, "fleet", "commands")[0].ID)
		b.await("'s approval no longer waits: cancelled by")
		b.lacks("waits for pi", "waiting for pi")
		b.look("dropped")
		b.press("Deny")
		b.await("The agent gets to read this")
		b.keys("\n")
		b.await("'s denial waits for pi")
		b.lacks("no longer waits", "Approve\n")
		admin.broker.Stop()
		n.start()
		n.ok("approve", all[3].ID)
		must(t, admin.broker.Start())
		b.await("Sent. The answer was 200", "'s denial refused")
		banners := b.eval(`[...document.querySelectorAll("article .banner")].map((banner) => banner.innerText.trim())`)
		equal(t, "the banners", banners, "Sent. The answer was 200.")

		// A picture reaches the hub after its proposal, and one decision is signed for each of a group.
		n.ok(sh(`echo R0lGODlhAQABAIAAAAD/AAAAACwAAAAAAQABAAACAkQBADs= | base64 -d >dot.gif; hutch-guest attach dot.gif
			curl -fsS -H Prefer:respond-async --data-binary @dot.gif 'https://a.test/dot{1,2}'`, "--write", "https://a.test/*")...)
		b.press("Inbox")
		b.press("dot1")
		b.awaitValue(`document.querySelectorAll(".own canvas").length`, "2")
		b.press("Inbox")
		b.press("Review 2")
		b.press("Approve 2")
		b.awaitValue(`document.body.innerText.split("answered 200").length - 1`, "2")

		b.openProposal(all, "/left")
		b.await("Approve")
		admin.ok("fleet", "revoke", "pi")
		b.await("revoked")
		equal(t, "buttons", b.eval(`document.querySelectorAll(".decide button").length`), "0")
		b.look("revoked")
	})
}
