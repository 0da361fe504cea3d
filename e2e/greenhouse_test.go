package e2e

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/testpeer"
)

// uplink is a board's own way to the fleet's broker, and the flag with which it joins by that way.
func (f *fleet) uplink() (relay *testpeer.Relay, flag string) {
	relay, err := testpeer.NewRelay(f.broker.Addr)
	must(f.t, err)
	f.t.Cleanup(relay.Close)
	return relay, "--broker=mqtt://" + relay.Addr
}

// newValve starts a broker that wants a password, and connects a device to it.
func newValve(t *testing.T, password string) (lan *testpeer.Broker, valve *device) {
	const salt, rounds = "twelve bytes", 101
	hash, err := pbkdf2.Key(sha512.New, password, []byte(salt), rounds, sha512.Size)
	must(t, err)
	passwords, encode := t.TempDir()+"/passwords", base64.StdEncoding.EncodeToString
	writeFile(t, passwords, fmt.Sprintf("hutch:$7$%d$%s$%s\n", rounds, encode([]byte(salt)), encode(hash)))
	lan = testpeer.Mosquitto(t, "allow_anonymous false", "password_file "+passwords)
	return lan, newDevice(t, broker.Options{URLs: []string{lan.URL()}, Username: "hutch", Password: password})
}

func photographMeter(n *node, display string) string {
	picture, err := testpeer.Picture("SOIL MOISTURE", display)
	must(n.t, err)
	writeFile(n.t, n.home+"/camera/next", string(picture))
	must(n.t, os.Rename(n.home+"/camera/next", n.home+"/camera/meter.jpg"))
	return string(picture)
}

// greenhouse is the example, with a fleet and a valve of its own.
type greenhouse struct {
	*fleet
	valve *device
}

const valvePassword = "only-the-boards-know-4711"

// newGreenhouse copies the example, and puts this machine's paths and a short soak in it.
func newGreenhouse(t *testing.T) greenhouse {
	models, err := testpeer.OCRModels()
	must(t, err)
	lan, valve := newValve(t, valvePassword)
	g := greenhouse{newFleet(t), valve}
	g.env = append(g.env, "FARM_MQTT="+valvePassword)
	ours := strings.NewReplacer("/srv/camera", "camera", "mqtt://192.168.4.1", lan.URL(), "192.168.4.1", "127.0.0.1",
		"../../.cache/onnx/models", filepath.Dir(models.Detector), "soak: 30m", "soak: 1s")
	for _, name := range []string{"deployment.yaml", "task.yaml", "look.sh"} {
		g.file(name, ours.Replace(readFile(t, "../examples/greenhouse/"+name)))
	}
	return g
}

// board is a blank card that joins with a token for its name.
func (g greenhouse) board(name string, inviteFlags []string, joinFlags ...string) *node {
	n := stoppedNode(g.t, "")
	n.env = append(n.env, "HOST_SYS="+g.t.TempDir()) // this machine's battery and heat are not the board's
	n.seed("base")
	n.start()
	photographMeter(n, "41%")
	token := g.ok(append([]string{"hub", "invite", name}, inviteFlags...)...)
	n.ok(append([]string{"join", token, "--wait", "100s", "--allow", "apply"}, joinFlags...)...)
	g.awaitNode(name, "online")
	return n
}

// edit changes one of the example's files.
func (g greenhouse) edit(name, old, changed string) {
	content := readFile(g.t, g.dir+"/"+name)
	contains(g.t, content, old)
	g.file(name, strings.Replace(content, old, changed, 1))
}

// awaitDeployment waits until the hub's account, as "STATE: NODE STATE VERSION, ...", is the wanted one. It returns all the reasons.
func (g greenhouse) awaitDeployment(want string) (reasons string) {
	g.t.Helper()
	type deployed struct {
		Node, State, Reason string
		Version             int
	}
	var got string
	defer func() { g.t.Logf("the deployment is %s (%s)", got, reasons) }()
	eventually(g.t, "the deployment is "+want, func() bool {
		d := decode[struct {
			State, Reason string
			Nodes         []deployed
		}](g.node, "fleet", "deployments", "greenhouse")
		var nodes []string
		reasons = d.Reason
		for _, n := range d.Nodes {
			nodes, reasons = append(nodes, fmt.Sprint(n.Node, " ", n.State, " ", n.Version)), reasons+"; "+n.Reason
		}
		got = d.State + ": " + strings.Join(nodes, ", ")
		return got == want
	})
	return reasons
}

// awaitLook waits until the hub has the output of a node's latest run.
func (g greenhouse) awaitLook(name, output string) {
	g.t.Helper()
	type reported struct {
		Node string
		scheduled
	}
	eventually(g.t, name+" has said "+output, func() bool {
		return slices.ContainsFunc(decode[[]reported](g.node, "fleet", "schedule", "ls"), func(s reported) bool {
			return s.Node == name && s.LastState == "succeeded" && strings.TrimSpace(g.run("fleet", "logs", s.LastRun).stdout) == output
		})
	})
}

var (
	inGreenhouse = []string{"--label", "job=greenhouse"}
	asCanary     = []string{"--label", "job=greenhouse", "--label", "ring=canary"}
)

const needsNoWater = "The soil has 41%, and needs no water."

func TestTheGreenhouseRunsItself(t *testing.T) {
	t.Parallel()
	g := newGreenhouse(t)
	deploy := []string{"fleet", "deploy", "deployment.yaml", "--wait", "0"}
	contains(t, g.ok("fleet", "deploy", "deployment.yaml", "--diff"), "+model ocr:", "+schedule greenhouse:")
	equal(t, "deployments after --diff", len(decode[[]any](g.node, "fleet", "deployments")), 0)

	// Both boards join late, and one while the admin's machine is off.
	g.ok(deploy...)
	lte, byLTE := g.uplink()
	g.board("north", asCanary, byLTE)
	eventually(t, "north says what it lacks", func() bool { return strings.Contains(g.ok("fleet", "nodes"), "lacks the secrets") })
	watch := g.command(t.Context(), "fleet", "deploy", "deployment.yaml", "--watch")
	must(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() })
	south := g.board("south", inGreenhouse)
	g.awaitDeployment("converged: north converged 1, south converged 1")
	g.awaitLook("south", needsNoWater)

	// A reflashed board is given only its name.
	south.kill()
	south = g.board("south", nil)
	g.awaitDeployment("converged: north converged 1, south converged 1")
	south.awaitSchedule("the new card has looked", func(s scheduled) bool { return s.LastState == "succeeded" })

	// The canary loses its link in the middle of a transfer, and the hub goes down too.
	noise := make([]byte, 8<<20)
	_, _ = rand.Read(noise)
	g.file("tools/noise", string(noise))
	g.edit("deployment.yaml", "tasks:", "images: {tools: tools}\ntasks:")
	g.edit("deployment.yaml", "50MiB", "1GiB")
	g.edit("look.sh", "needs no water", "is wet enough")
	lte.CutAfter(1 << 20)
	g.ok(deploy...)
	g.awaitNode("north", "offline")
	contains(t, g.awaitDeployment("rolling-out: north waiting 1, south waiting 1"), "waits for north", "held back")
	g.kill()
	lte.Mend()
	g.start()
	g.awaitDeployment("converged: north converged 2, south converged 2")
	const wetEnough = "The soil has 41%, and is wet enough."
	g.awaitLook("south", wetEnough)

	// A version whose runs fail goes no further than the canary.
	g.edit("look.sh", "set -eu", "exit 7")
	g.ok(deploy...)
	contains(t, g.awaitDeployment("stopped: north converged 3, south waiting 2"), "north: schedule greenhouse fails")
	g.ok("fleet", "deploy", "--rollback", "greenhouse", "--wait", "4m")
	g.awaitDeployment("converged: north converged 4, south converged 4")
	g.awaitLook("north", wetEnough)
	equal(t, "failed runs on south", strings.Count(south.ok("audit"), "exit code 7"), 0)

	g.ok("fleet", "deploy", "--rm", "greenhouse", "--wait", "4m")
	for _, what := range []string{"schedule", "model", "secret"} {
		equal(t, what+"s left", len(decode[[]any](south, what, "ls")), 0)
	}
	g.wantNotStored(valvePassword, "greenhouse")
}

func TestTheGreenhouseGoesOnThroughAnOutage(t *testing.T) {
	t.Parallel()
	g := newGreenhouse(t)
	f, valve := g.fleet, g.valve
	lte, byLTE := f.uplink()
	north := g.board("north", asCanary, byLTE)
	deploy := []string{"fleet", "deploy", "deployment.yaml", "--wait", "5m"}
	contains(t, f.ok(deploy...), "converged")
	g.awaitLook("north", needsNoWater)

	// While the link is down, the camera fails for a time, and then the bed is dry.
	g.edit("task.yaml", "every: 15m", "every: 2s")
	f.ok(deploy...)
	lte.Cut()
	f.awaitNode("north", "offline")
	must(t, os.Remove(north.home+"/camera/meter.jpg"))
	north.awaitSchedule("the camera is missed", func(s scheduled) bool { return strings.Contains(s.LastError, "no file matches") })
	picture := photographMeter(north, "18%")
	const mostUnasked, command = 4, `valves/bed/set {"open_for":600}`
	for range mostUnasked {
		eventually(t, "the valve hears without a person", func() bool { return valve.unread() > 0 })
		equal(t, "the command", <-valve.heard, command)
	}
	eventually(t, "two later runs have asked", func() bool { return len(north.proposals()) >= mostUnasked+2 })
	equal(t, "proposals at the hub", len(f.proposals()), 0)
	g.edit("task.yaml", "every: 2s", "every: 15m")
	contains(t, f.ok(deploy...), "it is offline")
	lte.Mend()
	g.awaitDeployment("converged: north converged 3")
	last := north.awaitSchedule("the fast runs are over", func(s scheduled) bool { return s.Every == "15m" && s.LastState == "succeeded" }).LastRun
	newest := f.awaitProposal(last, "pending")
	eventually(t, "the others are withdrawn", func() bool { return len(decode[[]proposal](f.node, "fleet", "proposals")) == 1 })
	eventually(t, "the picture arrives", func() bool {
		return f.run("fleet", "proposals", newest.ID, "--attachment", "picture.jpg").stdout == picture
	})
	contains(t, f.ok("fleet", "proposals", newest.ID, "--attachment", "readings.txt"), "41%\n18%\n18%")
	contains(t, f.ok("fleet", "proposals", newest.ID), "the limit of 4/d on", "is used up")
	f.fails(1, []string{"fleet", "approve", f.awaitProposal("", "withdrawn").ID}, "withdrawn")
	equal(t, "commands before approval", valve.unread(), 0)
	f.ok("fleet", "approve", "--task", "greenhouse", "--yes")
	f.awaitProposal(last, "sent")
	eventually(t, "the valve hears", func() bool { return valve.unread() > 0 })
	equal(t, "the command", <-valve.heard, command)

	f.awaitSameLog(north, "north")
	contains(t, f.ok("fleet", "audit", "--node", "north"), "no file matches")
	equal(t, "further commands", valve.unread(), 0)
	f.wantNotStored(valvePassword, "no file matches")
}
