package e2e

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// fleet is a real broker, and a hub in the admin's home. Its node is that home: commands run as the admin.
type fleet struct {
	*node
	broker *testpeer.Broker
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	f := stoppedFleet(t, testpeer.Mosquitto(t))
	f.ok("hub", "init", "--broker", f.broker.URL())
	f.start()
	return f
}

// stoppedFleet has an empty home, and so no hub yet.
func stoppedFleet(t *testing.T, broker *testpeer.Broker) *fleet {
	f := &fleet{&node{t: t, home: t.TempDir(), dir: t.TempDir()}, broker}
	t.Cleanup(func() {
		f.stop()
		f.check("hub")
	})
	return f
}

// start runs the hub. stop and kill end it.
func (f *fleet) start(flags ...string) {
	f.t.Helper()
	_ = os.Remove(f.home + "/hub/hutch.sock")
	f.cmd = f.command(context.Background(), append([]string{"hub", "serve", "--listen", "127.0.0.1:0"}, flags...)...)
	f.cmd.Stderr, f.cmd.SysProcAttr = &f.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(f.t, f.cmd.Start())
	eventually(f.t, "the hub listens", func() bool {
		_, err := os.Stat(f.home + "/hub/hutch.sock")
		return err == nil
	})
}

// enrol joins a running node under a name.
func (f *fleet) enrol(n *node, name string, joinFlags ...string) *node {
	f.t.Helper()
	n.ok(append([]string{"join", f.ok("hub", "invite", name), "--wait", "100s"}, joinFlags...)...)
	f.awaitNode(name, "online")
	return n
}

// These hold the JSON that scripts rely on.
type (
	member struct {
		Name, Address, State, Alarm, Version string
		Labels                               map[string]string
		Models, Problems                     []string
		Records, Waiting                     int
		Budget                               float64
		ConfigVersion                        int `json:"config_version"`
	}
	order struct{ ID, Node, Kind, State, Reason string }
	link  struct {
		Fleet, Address, Broker, Problem, Refused, Alarm string
		Enrolled                                        bool
		Backlog                                         int
		Ignored                                         map[string]int
	}
)

func (n *node) link() link { return decode[struct{ Fleet link }](n, "status").Fleet }

// member returns the latest node of a name.
func (f *fleet) member(name string) (found member) {
	for _, m := range decode[[]member](f.node, "fleet", "nodes", "--all") {
		if m.Name == name && m.State != "replaced" {
			found = m
		}
	}
	return found
}

func (f *fleet) awaitNode(name, state string) (found member) {
	f.t.Helper()
	eventually(f.t, name+" is "+state, func() bool {
		found = f.member(name)
		return found.State == state && found.Version != ""
	})
	return found
}

func (f *fleet) task(id string) task { return decode[task](f.node, "fleet", "show", id) }

// awaitTask waits until the hub has heard of a task.
func (f *fleet) awaitTask(id string) {
	f.t.Helper()
	eventually(f.t, "the hub has the task", func() bool { return f.run("fleet", "show", id).code == 0 })
}

func (f *fleet) awaitState(id, state string) (found task) {
	f.t.Helper()
	eventually(f.t, "the hub has the task as "+state, func() bool {
		if found = f.task(id); found.ExitCode != nil && found.State != state {
			f.t.Fatalf("the task is %s, not %s: %s\n%+v", found.State, state, found.Reason, f.run("fleet", "logs", id))
		}
		return found.State == state
	})
	return found
}

func (f *fleet) proposals() []proposal {
	return decode[[]proposal](f.node, "fleet", "proposals", "--all")
}

// awaitProposal returns the oldest in a state, of a task or, for "", of any.
func (f *fleet) awaitProposal(id, state string) (found proposal) {
	f.t.Helper()
	eventually(f.t, "the hub has a proposal that is "+state, func() bool {
		for _, found = range f.proposals() {
			if (id == "" || found.Task == id) && found.State == state {
				return true
			}
		}
		return false
	})
	return found
}

// awaitSameLog waits until the hub's copy is the node's log, byte for byte, and verifies it there.
func (f *fleet) awaitSameLog(n *node, name string) {
	f.t.Helper()
	records := func(export string) string { return export[max(strings.Index(export, "\n"), 0):] }
	eventually(f.t, "the hub has the whole log of "+name, func() bool {
		if n.link().Backlog != 0 {
			return false
		}
		copied := records(f.run("fleet", "audit", "export", name).stdout)
		return copied != "" && copied == records(n.run("audit", "export").stdout)
	})
	contains(f.t, f.ok("fleet", "audit", "verify", "--node", name), "verified")
}

// wantNotStored looks for a secret in the hub's database. It must find the known text there, or it could not find the secret either.
func (f *fleet) wantNotStored(secret, known string) {
	f.t.Helper()
	database := readFile(f.t, f.home+"/hub/hub.db")
	equal(f.t, known+" is in the hub's database", strings.Contains(database, known), true)
	equal(f.t, "the secret is in the hub's database", strings.Contains(database, secret), false)
}
