//go:build peers

package e2e

import (
	"slices"
	"strings"
	"testing"
)

// enrolling returns a function that runs the command on the page You, with more flags.
func (f *fleet) enrolling(b *browser) func(flags ...string) {
	b.press("You")
	b.await("Not enrolled")
	shown := strings.Fields(strings.Replace(b.eval(`document.querySelector("pre").innerText`), "NAME", "ann", 1))
	return func(flags ...string) { f.ok(slices.Concat(shown[1:4], flags, shown[4:])...) }
}

func TestPeerABrowserSignsItsDecisionsForAHub(t *testing.T) {
	eachBrowser(t, aBrowserSignsItsDecisions)
}

func aBrowserSignsItsDecisions(t *testing.T) {
	u, admin := newUpstream(t, nil, "a.test"), newFleet(t)
	b := newBrowser(t)
	b.open(admin.ok("console"))
	b.await("Nothing waits for you")

	// The browser has to follow the admin's handovers, and the node's own rotation.
	admin.ok("hub", "rotate", "recovery", "recovery.json")
	admin.ok("hub", "rotate", "admin", "--recovery-key", "recovery.json")
	admin.ok("hub", "rotate", "admin")
	n := newNode(t, "labels: {site: athens}\napprovals: {hold: 1h}\npolicy: [{read: 'https://a.test/**'}, {write: 'https://a.test/**'}]\n"+u.hosts)
	admin.enrol(n, "pi-3", "--allow", "browser")
	admin.ok("fleet", "run", "-d", "--node", "pi-3", admin.file("task.yaml", `name: triage
grants: [{read: "https://a.test/**"}, {write: "https://a.test/**"}]
steps:
  - {name: look, run: "curl -sS https://a.test/alerts"}
  - run: curl -sS -d restart https://a.test/fix | tee /out/reply.txt
`))
	b.await("a.test/fix")
	admin.everywhere("rotate", "keys")
	b.press("a.test/fix")
	b.await("checked by this browser", "a.test/alerts", "restart")
	b.await("key is not enrolled")
	equal(t, "buttons without a key", b.eval(`document.querySelectorAll(".decide button").length`), "0")

	// A hub that changes what the node signed gets nothing shown.
	contains(t, b.eval(`(async () => {
		const [{ vouched }, { get }] = await Promise.all([import("./signer.js"), import("./api.js")]);
		const page = await get("proposal", Object.fromEntries(new URLSearchParams(location.hash.split("?")[1])));
		const [head, payload, signature] = page.signed.split(".");
		const changed = btoa(atob(payload.replaceAll("-", "+").replaceAll("_", "/")).replace("/fix", "/fox"));
		return vouched({ ...page, signed: [head, changed, signature].join(".") }).catch((error) => error.message);
	})()`), "the signature on the proposal message does not hold")

	b.press("You")
	b.await("Not enrolled")
	b.look("hub-key")
	exported := b.eval(`import("./signer.js").then((m) => m.identity())
		.then(({ privateKey }) => crypto.subtle.exportKey("pkcs8", privateKey).catch((error) => [error.name, privateKey.extractable]))`)
	equal(t, "exporting the key", exported, "InvalidAccessError,false")
	admin.enrolling(b)("--role", "approve,dispatch")

	// A second browser gets a key and roles of its own, and the first keeps working.
	b.asAnother(func() {
		b.open(admin.ok("console"))
		admin.enrolling(b)()
		b.press("Nodes")
		b.press("You")
		b.await("Enrolled as ann@browser-", "with the roles: approve.")
	})

	b.press("Nodes")
	b.await("pi-3", "site=athens", "online")
	b.look("hub-nodes")
	equal(t, "writes before the approval", len(u.requests("POST")), 0)

	b.press("Inbox")
	b.press("a.test/fix")
	b.press("Approve")
	b.await("Sent. The answer was 200", "Decisions, as the hub tells them", "'s approval")
	contains(t, n.audit("decision")[0].Principal, "fleet:ann")

	b.press("triage")
	b.await("POST /fix #2", "reply.txt")
	eventually(t, "the output has arrived", func() bool { return strings.Contains(b.fetch("reply.txt"), "POST /fix #2") })
	b.look("hub-task")
	b.await("Step 1 ended")
	b.eval(`document.querySelector('[data-key="rewind look"]').click()`)
	b.await("Rewind to checkpoint look")
	b.press("Rewind")
	b.await("Rewound", "stay done")
	eventually(t, "the write is answered from the record", func() bool { return len(n.audit("replay")) > 0 })
	equal(t, "writes", len(u.requests("POST")), 1)

	b.press("Audit")
	b.await("Verified.", "fleet:ann")
	b.look("hub-audit")

	b.press("Nodes")
	n.kill()
	b.await("offline", "since ")
	admin.broker.Stop()
	b.await("the hub has no broker")
}
