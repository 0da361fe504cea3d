package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// recipe runs, in a shell, the script under a heading of the guide to keys. A line that says so runs on the board.
func (f *fleet) recipe(heading string, board *node) (output string) {
	f.t.Helper()
	_, section, _ := strings.Cut(readFile(f.t, "../docs/guides/keys.md"), "\n## "+heading+"\n")
	script := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)[1]
	for line := range strings.Lines(script) {
		who := f.node
		if strings.Contains(line, "# on the board") {
			who = board
		}
		cmd := exec.CommandContext(f.t.Context(), "sh", "-euc", line)
		cmd.Dir, cmd.Env = f.dir, append(who.command(f.t.Context()).Env, "PATH="+prefix+"/bin:"+os.Getenv("PATH"))
		r := capture(cmd)
		if r.code != 0 {
			f.t.Fatalf("%s%+v", line, r)
		}
		output += r.stdout
	}
	return output
}

func (n *node) hasKeys() bool {
	files, _ := filepath.Glob(n.home + "/fleet.json*")
	return len(files) > 0
}

type token struct {
	Name, State string
	Uses        int
}

func (f *fleet) tokens() string { return fmt.Sprint(decode[[]token](f.node, "hub", "invite", "ls")) }

func TestTheGuidesRecipesForAReflashedAndAStolenBoard(t *testing.T) {
	t.Parallel()
	b := newGuardedBroker(t, "hub", "boards")
	f := stoppedFleet(t, b.Broker)
	f.ok(append([]string{"hub", "init"}, b.flags("hub")...)...)
	f.start()
	f.file("boards.txt", readFile(t, b.dir+"/boards"))
	farm := f.ok("hub", "invite", "farm", "--count", "40", "--username", "boards", "--password-file", "boards.txt")
	join := func(name string) []string {
		return []string{"join", farm, "--name", name, "--allow", "apply", "--wait", "100s"}
	}
	first, stolen, spare := idleNode(t), idleNode(t), idleNode(t)
	first.ok(join("farm-north-1")...)
	stolen.ok(join("farm-north-2")...)
	equal(t, "tokens", f.tokens(), "[{farm open 2}]")

	first.stop()
	old := f.awaitNode("farm-north-1", "offline")
	f.recipe("A reflashed board", spare)
	equal(t, "the address is the old one", f.awaitNode("farm-north-1", "online").Address == old.Address, false)
	contains(t, f.ok("fleet", "nodes", "--all"), old.Address)

	f.file("nodes.yaml", "secrets: {API_TOKEN: {file: token, hosts: [api.test]}}")
	f.file("token", "the-first-value")
	f.file("greenhouse.yaml", "name: greenhouse\nselect: {}\n"+readFile(t, f.dir+"/nodes.yaml"))
	f.ok("fleet", "deploy", "greenhouse.yaml")
	eventually(t, "the hub has the log", func() bool { return strings.Contains(f.ok("fleet", "audit", "--node", "farm-north-2"), "API_TOKEN") })
	f.run("backup", "--hub", "hub.tar")
	card := stoppedNode(t, "") // a copy that the thief keeps offline
	stolen.run("backup", card.dir+"/card.tar")

	f.file("token", "the-second-value")
	contains(t, f.recipe("A stolen board", nil), "farm, for 40 nodes, is withdrawn", "API_TOKEN (change them)")
	eventually(t, "the board has erased itself", func() bool { return strings.Contains(f.ok("fleet", "nodes", "--all"), "erased itself") })
	eventually(t, "and its keys", func() bool { return !stolen.hasKeys() })
	equal(t, "its secrets", strings.Contains(stolen.ok("secret", "ls"), "API_TOKEN"), false)
	eventually(t, "the other board has the new secret", func() bool { return strings.Contains(readFile(t, spare.home+"/secrets.json"), "second") })
	stolen.fails(1, join("farm-north-3"), "withdrawn")

	// The hub forgets all that, with no honest node to remind it.
	spare.stop()
	f.stop()
	f.ok("restore", "--replace", "hub.tar")
	f.start()
	card.ok("restore", "--replace", "card.tar")
	card.start()
	eventually(t, "the copy has enrolled", func() bool { return card.link().Enrolled })
	sent := decode[[]order](f.node, "fleet", "apply", "nodes.yaml", "--all", "--wait", "0")
	equal(t, "who is sent the secret", fmt.Sprint(len(sent), sent[0].Node), "1farm-north-1")
	deployed := decode[struct{ Nodes []order }](f.node, "fleet", "deploy", "greenhouse.yaml", "--wait", "0").Nodes
	equal(t, "who is deployed to", fmt.Sprint(len(deployed), deployed[0].Node), "1farm-north-1")
	eventually(t, "the copy has erased itself too", func() bool { return !card.hasKeys() })
	stolen.fails(1, join("farm-north-3"), "withdrawn")
}

func TestTokensAreListedAndWithdrawn(t *testing.T) {
	t.Parallel()
	f, n := newFleet(t), idleNode(t)
	leaked := f.ok("hub", "invite", "farm", "--count", "3")
	f.ok("hub", "invite", "--", "ls")
	f.fails(1, []string{"hub", "invite", "rm", "frm"}, "no token is listed", "--unlisted")
	f.ok("hub", "invite", "rm", "Farm")
	n.fails(1, []string{"join", leaked, "--wait", "100s"}, "withdrawn")
	n.ok("join", f.ok("hub", "invite", "farm", "--count", "1"), "--wait", "100s")
	equal(t, "tokens", f.tokens(), "[{farm withdrawn 0} {ls open 0} {farm used 1}]")
}

func TestAFleetOutlivesTheLossOfItsAdminAndItsHub(t *testing.T) {
	t.Parallel()
	f, n := stoppedFleet(t, testpeer.Mosquitto(t)), idleNode(t)
	contains(t, f.ok("hub", "init", "--broker", f.broker.URL(), "--recovery-key", "recovery.json"), "move it off this machine")
	f.start()
	f.enrol(n, "pi-1")
	fleetID, unused := n.link().Fleet, f.ok("hub", "invite", "late")
	lose := func(folders ...string) {
		for _, folder := range folders {
			must(t, os.RemoveAll(f.home+"/"+folder))
		}
	}
	obeys := func(budget string) {
		t.Helper()
		f.awaitNode("pi-1", "online")
		f.everywhere("power", "--budget", budget)
		f.awaitSameLog(n, "pi-1")
		equal(t, "the fleet", decode[struct{ Fleet string }](f.node, "fleet", "status").Fleet, fleetID)
	}

	lose("operator")
	f.ok("hub", "rotate", "admin", "--recovery-key", "recovery.json", "--wait", "4m")
	obeys("51W")
	idleNode(t).fails(1, []string{"join", unused, "--wait", "100s"}, "no longer the admin's")
	f.fails(1, []string{"hub", "rotate", "recovery", "next.json"}, "--recovery-key")
	f.ok("hub", "rotate", "recovery", "next.json", "--recovery-key", "recovery.json")
	f.fails(1, []string{"hub", "rotate", "admin", "--recovery-key", "recovery.json"}, "not the fleet's present recovery key")

	f.fails(1, []string{"hub", "rebuild"}, "holds a hub already")
	f.stop()
	lose("hub")
	f.fails(1, []string{"hub", "serve"}, "hutch hub rebuild")
	f.fails(1, []string{"hub", "init", "--broker", f.broker.URL()}, "hutch hub rebuild")
	f.ok("hub", "rebuild")
	f.start()
	obeys("52W")

	f.stop()
	lose("hub", "operator")
	f.ok("hub", "rebuild", "--recovery-key", "next.json")
	f.start()
	obeys("53W")
	f.enrol(idleNode(t), "pi-2")
}
