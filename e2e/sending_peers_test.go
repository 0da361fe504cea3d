//go:build peers

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// heldUpstream answers /slow only once release is called, and all else at once.
func heldUpstream(t *testing.T, names ...string) (u *upstream, release func()) {
	released := make(chan struct{})
	u = newUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			select {
			case <-released:
			case <-t.Context().Done():
			}
		}
	}), names...)
	return u, func() { close(released) }
}

// wrongName is a line under hosts: for a server whose certificate lacks the name, so that an approved write cannot be sent.
func wrongName(u *upstream, name string) string {
	return fmt.Sprintf("  %s: {address: %q}\n", name, u.address)
}

func TestPeerTheCommandLineTellsWhatHasGoneOut(t *testing.T) {
	t.Parallel()
	u, release := heldUpstream(t, "a.test")
	admin := newFleet(t)
	n := admin.enrol(newNode(t, u.hosts+wrongName(u, "down.test")), "pi")
	id := n.ok(sh(`for url in a.test/slow down.test/x "a.test/$(cat /proc/sys/kernel/random/uuid)"; do
		curl -sS -H 'Prefer: respond-async' -d x "https://$url"; done`, "-d", "--write", "https://a.test/*", "--write", "https://down.test/*")...)
	n.awaitState(id, "succeeded")
	slow, down := n.proposals()[0], n.proposals()[1]
	contains(t, n.ok("approve", down.ID), "is approved: not sent yet")
	waited := make(chan result, 1)
	go func() { waited <- n.run("approve", slow.ID) }()
	eventually(t, "the write has arrived", func() bool { return len(u.requests("POST")) == 1 })

	contains(t, n.ok("rewind", id, "0"), "stay done", slow.ID+"  sending", "Approved, but not sent:\n  "+down.ID+"  approved")
	eventually(t, "the task has proposed anew", func() bool { return len(n.proposals()) == 4 })
	later := n.proposals()[3].ID
	everywhere := func(args []string, texts ...string) {
		t.Helper()
		contains(t, n.ok(args...), texts...)
		for _, text := range texts {
			eventually(t, "the hub says "+text, func() bool { return strings.Contains(admin.run(append([]string{"fleet"}, args...)...).stdout, text) })
		}
	}
	everywhere([]string{"proposals"}, " sending ")
	everywhere([]string{"proposals", slow.ID}, "is sent, and waiting for the answer")
	everywhere([]string{"proposals", later}, "It has already sent:\n  "+slow.ID+"  sending", "Approved, but not sent:\n  "+down.ID+"  approved")
	contains(t, n.ok("deny", "--all", "--yes"), down.ID+" is denied")

	release()
	equal(t, "the exit code of approve", (<-waited).code, 0)
	eventually(t, "the answer is stored", func() bool { return n.proposals()[0].State == "sent" })
	everywhere([]string{"proposals", later}, slow.ID+"  sent 200", "Approved, but not sent:\n  "+down.ID+"  denied")
}
