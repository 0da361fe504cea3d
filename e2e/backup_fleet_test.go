package e2e

import (
	"context"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
)

// overhear keeps the commands for a node, and returns a function that publishes them again, in clear, and counts them.
func (f *fleet) overhear(n *node) (replay func() int) {
	key := n.fleetKey()
	conn, err := mqtt.Dial(f.t.Context(), broker.Options{URLs: []string{f.broker.URL()}}, mqtt.Client{ID: "onlooker"})
	must(f.t, err)
	f.t.Cleanup(conn.Close)
	heard := make(chan mqtt.Message, 1000)
	must(f.t, conn.Subscribe(f.t.Context(), "hutch/+/+/down", func(m mqtt.Message) {
		var signer string
		m.Payload = decrypted(m, key)
		_, _ = message.Open(m.Payload, "", "", func(name string) message.Key { signer = name; return nil })
		if signer == message.Admin && message.Receiver(m.Payload) != message.Anyone && len(heard) < cap(heard) {
			heard <- m
		}
	}))
	return func() int {
		count := len(heard)
		for range count {
			must(f.t, conn.Publish(context.Background(), <-heard))
		}
		return count
	}
}

const orderPolicy = `policy: [{write: "https://shop.test/orders"}]`

func (f *fleet) proposeOrder(body string) (id string, made proposal) {
	f.t.Helper()
	id = f.ok(dispatch("echo ordering "+body+"; curl -sS -H 'Prefer: respond-async' -d "+body+" https://shop.test/orders",
		"-d", "--no-checkpoints", "--node", "pi-1", "--write", "https://shop.test/orders")...)
	f.awaitState(id, "succeeded")
	return id, f.awaitProposal(id, "pending")
}

func TestARestoredNodeRejoinsAndObeysNoOldCommand(t *testing.T) {
	t.Parallel()
	shop, f := newUpstream(t, nil, "shop.test"), newFleet(t)
	n := f.enrol(newNode(t, shop.hosts+orderPolicy), "pi-1")
	id, order := f.proposeOrder("one")
	file := n.dir + "/node.tar"
	n.ok("backup", file)

	replay := f.overhear(n)
	f.ok("fleet", "approve", order.ID, "--wait", "5m")
	f.awaitProposal(id, "sent")
	f.ok(dispatch("true", "--no-checkpoints", "--node", "pi-1")...)
	f.awaitSameLog(n, "pi-1")
	old := f.member("pi-1")

	restore := func() member {
		n.stop()
		contains(t, n.ok("restore", "--replace", file), "enrols by itself")
		n.start()
		eventually(t, "the hub has the new address", func() bool { return f.member("pi-1").Address == n.link().Address })
		f.awaitSameLog(n, "pi-1")
		return f.member("pi-1")
	}
	restored := restore()
	equal(t, "the address is the old one", restored.Address == old.Address, false)
	equal(t, "alarm", restored.Alarm+n.link().Alarm, "")
	// The records that the node has lost stay under its old address.
	contains(t, f.ok("fleet", "audit", "verify", "--node", old.Address), "verified")
	contains(t, f.ok("fleet", "audit", "--node", old.Address, "--kind", "write"), "POST https://shop.test/orders")

	replayed := replay()
	equal(t, "a decision and a dispatch were overheard", replayed >= 2, true)
	eventually(t, "the node has ignored them", func() bool { return n.link().Ignored["misaddressed"] >= replayed })
	equal(t, "tasks on the node", len(decode[[]task](n, "ps", "--all")), 1)
	f.awaitProposal(id, "unknown")
	f.ok("fleet", "settle", order.ID, "--sent", "--wait", "5m")
	n.awaitProposal(id, "sent")
	equal(t, "writes", len(shop.requests("POST")), 1)

	equal(t, "a second restore gives the same address", restore().Address == restored.Address, false)
	f.ok("fleet", "revoke", "pi-1")
	n.stop()
	n.ok("restore", "--replace", file)
	n.start()
	eventually(t, "a restore does not undo the revocation", func() bool { return strings.Contains(n.link().Refused, "revoked") })
	n.stop()
	n.ok("restore", "--replace", "--alone", file)
	n.start()
	equal(t, "fleet", n.link().Fleet, "")
}

func TestNodesRefillARestoredHub(t *testing.T) {
	t.Parallel()
	shop, f := newUpstream(t, nil, "shop.test"), newFleet(t)
	n := f.enrol(newNode(t, shop.hosts+orderPolicy), "pi-1")
	ada := &node{t: t, home: t.TempDir(), dir: t.TempDir()}
	admin := decode[[]struct{ Key string }](f.node, "fleet", "keys", "ls")[0].Key
	f.ok("fleet", "keys", "add", "--role", "approve", "--", "ada", ada.ok("fleet", "keys", "new", "ada", "--admin="+admin))

	// The backup has a dispatch that waits, and that is then cancelled.
	n.stop()
	f.awaitNode("pi-1", "offline")
	cancelled := f.ok(dispatch("true", "-d", "--node", "pi-1")...)
	contains(t, f.ok("fleet", "keys", "ls"), "ada")
	file := f.dir + "/hub.tar"
	contains(t, f.run("backup", "--hub", file).stderr, "private keys", "admin's key")
	f.ok("fleet", "cancel", cancelled)
	f.ok("fleet", "keys", "rm", "ada")
	n.start()
	id, order := f.proposeOrder("one")
	late := f.enrol(idleNode(t), "pi-2")
	f.awaitSameLog(n, "pi-1")
	f.awaitSameLog(late, "pi-2")

	f.fails(1, []string{"restore", "--replace", file}, "a hub is running")
	f.stop()
	contains(t, f.ok("restore", "--replace", file), "1 were waiting")
	f.start()
	eventually(t, "the hub has the task's log again", func() bool { return strings.Contains(f.run("fleet", "logs", id).stdout, "ordering one") })
	eventually(t, "and the proposal's body", func() bool { return f.run("fleet", "proposals", order.ID, "--body").stdout == "one" })
	eventually(t, "and the later keys", func() bool { return !strings.Contains(f.ok("fleet", "keys", "ls"), "ada") })
	eventually(t, "and the answer to the cancelled dispatch", func() bool { return f.task(cancelled).State == "cancelled" })
	f.awaitNode("pi-2", "online")
	f.ok("fleet", "approve", order.ID, "--wait", "5m")
	f.awaitProposal(id, "sent")
	f.awaitSameLog(n, "pi-1")
	f.awaitSameLog(late, "pi-2")
	equal(t, "tasks on the node", len(decode[[]task](n, "ps", "--all")), 1)
	equal(t, "writes", len(shop.requests("POST")), 1)
}
