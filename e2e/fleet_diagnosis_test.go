package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// No VM boots here: the node has no QEMU.
func TestASickNodeIsDiagnosedFromAfar(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), stoppedNode(t, "labels: {site: north}\nsources: {camera: {command: 'grab --password hunter2'}}")
	n.env = []string{"PATH=" + t.TempDir()}
	n.start()
	f.enrol(n, "pi")
	n.setSecret("API_TOKEN", "hunter3", "--host", "api.test")
	ask := func(code int, args ...string) string {
		t.Helper()
		r := f.run(append([]string{"fleet", "--wait", "4m"}, args...)...)
		said := r.stdout + r.stderr
		if r.code != code || strings.Contains(said, "hunter") || strings.Contains(said, "\x1b") {
			t.Fatalf("hutch fleet %q: exit code %d, want %d\n%q", args, r.code, code, said)
		}
		return said
	}
	contains(t, ask(1, "doctor", "--label", "site=north"), "qemu-unusable", "-> Install QEMU")
	contains(t, ask(0, "config", "--node", "pi"), "labels:\n  site: north\n", "command: grab ***")
	contains(t, ask(0, "inventory", "--all"), "API_TOKEN", "stored, for api.test", "built in", "left of the node's budget")
	f.wantNotStored("grab", "north")

	f.ok("fleet", "run", "--all", "--wait", "4m", f.file("tick.yaml", "name: tick\nevery: 24h\nsteps: [{run: 'true'}]\n"))
	eventually(t, "the first run has failed", func() bool { return strings.Contains(n.ok("schedule", "ls"), "failed") })
	id := n.ok("schedule", "run", "tick")
	n.awaitState(id, "failed")
	type reply struct {
		ID, State string
		Result    struct{ Task string }
	}
	id = decode[[]reply](f.node, "fleet", "schedule", "run", "tick", "--all", "--wait", "4m")[0].Result.Task
	n.awaitState(id, "failed")
	f.awaitTask(id)
	contains(t, ask(1, "schedule", "run", "tock", "--all"), "did you mean tick?")

	// A crash, as the service's watchdog causes it, and a config that is broken when the node comes back.
	n.signal(syscall.SIGABRT)
	f.awaitNode("pi", "offline")
	contains(t, ask(0, "config", "--node", "pi"), "pi is offline", "hutch fleet commands show ")
	contains(t, ask(125, "exec", id, "--", "true"), "pi is offline", "waits for it for ")
	queued := decode[[]reply](f.node, "fleet", "journal", "--node", "pi")[0]
	equal(t, "the state of a question to a node that is away", queued.State, "waiting")
	must(t, os.WriteFile(n.home+"/hutch.yaml", []byte("\"\\e[2J\": hunter4"), 0o600))
	n.start()
	f.awaitNode("pi", "online")
	contains(t, ask(0, "commands", "show", queued.ID), "INFO the node has reached its broker", "ERROR the node crashed\n    SIGABRT", "hutch.yaml:1")
	contains(t, ask(0, "journal", "--node", "pi", "-n", "1"), "earlier entries are left out")
	contains(t, ask(1, "config", "--node", "pi"), "its config is broken", "hutch.yaml:1: unknown key")
	n.configure("")
}
