//go:build peers

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/client"
)

// One VM boots here. The other nodes only hold what they are given.
func TestPeerStandingDecisionsOnANodeAndThroughItsFleet(t *testing.T) {
	t.Parallel()
	pump := newUpstream(t, nil, "pump.test")
	f := newFleet(t)
	n := f.enrol(newNode(t, pump.hosts+"labels: {site: north}"), "a")
	away := f.enrol(newNode(t, "labels: {site: north}"), "b")
	id := n.ok(sh("sleep 1000", "-d", "--name", "water", "--write", "https://pump.test/**")...)
	n.awaitState(id, "running")
	write := func(body string) string {
		return n.ok("exec", id, "--", "curl", "-s", "-d", body, "https://pump.test/run")
	}
	propose := func(body string) string {
		n.ok("exec", id, "--", "curl", "-s", "-H", "Prefer: respond-async", "-d", body, "https://pump.test/run")
		return n.awaitProposal(id, "pending").ID
	}
	type standing struct{ ID, Node, Verdict, By string }

	short := propose("short")
	n.fails(1, []string{"approve", short, "--for", "8d"}, "1s to 7d")
	contains(t, n.ok("approve", short, "--for", "1h"), "is sent", "covers identical writes of task water for 1h")
	write("short") // the answer to the first
	contains(t, write("short"), "POST /run #2")
	contains(t, n.ok("standing", "ls"), "approve", "water", "https://pump.test/run")
	n.ok("standing", "rm", decode[[]standing](n, "standing", "ls")[0].ID[:6])
	equal(t, "after rm", n.ok("standing", "ls", "--json"), "[]")

	c := client.New(client.Options{Home: n.home})
	propose("never")
	open, err := c.Proposals(t.Context())
	must(t, err)
	_, err = c.DenyFor(t.Context(), open[0], "no", time.Hour)
	must(t, err)
	listed, err := c.Standing(t.Context())
	must(t, err)
	must(t, c.RemoveStanding(t.Context(), listed[0].ID))

	long := propose("long")
	eventually(t, "the hub has the proposal", func() bool { return strings.Contains(f.ok("fleet", "proposals", "--label", "site=north"), long) })
	f.fails(1, []string{"fleet", "deny", long, "--label", "site=north"}, "ids or filters")
	contains(t, f.ok("fleet", "deny", long, "--for", "1h", "--label", "site=north", "--reason", "too wet"), "is denied", "standing denial")
	write("long") // the answer to the first
	contains(t, write("long"), "denied by fleet:admin, with standing denial", "too wet")
	held := decode[[]standing](f.node, "fleet", "standing", "ls")
	if len(held) != 2 || held[0].ID != held[1].ID || held[0].Node == held[1].Node {
		t.Fatalf("the fleet holds %+v", held)
	}
	away.stop()
	f.awaitNode("b", "offline")
	contains(t, f.run("fleet", "standing", "ls").stderr, "may hold more: b")
	f.ok("fleet", "standing", "rm", held[0].ID)
	away.start()
	eventually(t, "the node that was away has dropped it", func() bool { return away.ok("standing", "ls", "--json") == "[]" })
	equal(t, "writes", len(pump.requests("POST")), 2)

	f.awaitSameLog(n, "a")
	for _, search := range []func(...string) string{
		func(flags ...string) string { return n.ok(append([]string{"audit"}, flags...)...) },
		func(flags ...string) string {
			return f.ok(append([]string{"fleet", "audit", "--node", "a"}, flags...)...)
		},
	} {
		refusal := search("--name", "water", "--since", "1d", "--writes", "--denied", "--kind", "request")
		contains(t, refusal, held[0].ID, "too wet")
		_, row, _ := strings.Cut(refusal, id)
		equal(t, "a search for the row's own text", search("--text", row), refusal)
		equal(t, "writes that were answered", strings.Count(search("--text", "Water post "+id[:5], "--kind", "write"), "-> 200"), 2)
		equal(t, "records of the next century", search("--since", "2100-01-01"), "")
	}
}

func TestPeerANodeOfTheReleaseTakesNoStandingDecision(t *testing.T) {
	t.Parallel()
	shop := newUpstream(t, nil, "shop.test")
	n, f := nodeOfTheRelease(t, shop.hosts+orderPolicy), newFleet(t)
	f.enrol(n, "pi-1")
	_, p := f.proposeOrder("one")
	f.fails(1, []string{"fleet", "approve", p.ID, "--for", "1h"}, "upgrade the node")
	equal(t, "its standing decisions", f.ok("fleet", "standing", "ls", "--json"), "[]")
	equal(t, "writes", len(shop.requests("POST")), 0)
}

// No VM boots here: the node has no QEMU, so its tasks fail.
func TestPeerTheAuditPageFindsWhatItShows(t *testing.T) {
	eachBrowser(t, func(t *testing.T) {
		f, n := newFleet(t), stoppedNode(t, "")
		n.env = []string{"PATH=" + t.TempDir()}
		n.start()
		f.enrol(n, "pi")
		wanted, other := n.ok(sh("true", "-d", "--name", "greenhouse")...), n.ok(sh("true", "-d", "--name", "orchard")...)
		n.awaitState(wanted, "failed")
		n.awaitState(other, "failed")
		f.awaitSameLog(n, "pi")
		b := newBrowser(t)
		search := func(field, value string) {
			b.eval(`document.querySelectorAll(".filters [name]").forEach((e) => (e.value = e.options?.[0].value ?? ""))`)
			equal(t, "the field "+field, b.eval(`document.querySelector(".filters").elements[%q].value = %q`, field, value), value)
			b.press("Filter")
		}
		for name, place := range map[string]*node{"node": n, "hub": f.node} {
			b.open(place.ok("console"))
			b.press("Audit")
			b.await("Verified.", "Later records", "are unchecked.", wanted, other)
			row := b.eval(`[...document.querySelectorAll("tbody tr")].find((r) => r.innerText.includes(%q)).lastChild.innerText`, wanted)
			for _, filter := range [][2]string{{"task", "greenhouse"}, {"task", wanted[:6]}, {"text", "Greenhouse " + row}, {"text", wanted[:6]}} {
				search("only", "denied writes")
				b.await("No record matches.")
				search(filter[0], filter[1])
				b.await(wanted, row)
				b.lacks(other)
			}
			b.look(name + "-audit-search")
			search("since", "lately")
			b.await("neither an age nor a date")
		}
	})
}
