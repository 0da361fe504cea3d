//go:build peers

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

const releaseCommit = "02d1a851fcb50828fce9865a2754f705e9269a62"

var buildingRelease sync.Mutex

// buildRelease returns a folder with the release's hutch and hutch-guest. They are built once, from git's history.
func buildRelease(t *testing.T) string {
	t.Helper()
	buildingRelease.Lock()
	defer buildingRelease.Unlock()
	built, err := filepath.Abs("../.cache/release/" + releaseCommit + "-" + runtime.GOARCH)
	must(t, err)
	if _, err := os.Stat(built); err == nil {
		return built
	}
	if r := capture(exec.Command("git", "cat-file", "-e", releaseCommit+"^{commit}")); r.code != 0 {
		t.Fatalf("this test builds commit %.7s, which is not in the history here "+
			"(run git fetch --unshallow, or use a full clone): %s", releaseCommit, r.stderr)
	}
	// The folder gets its name last, so that a build which was interrupted is never used.
	const build = `git -C .. archive -o "$2/source.tar" "$1" && cd "$2" && tar -xf source.tar &&
		export CGO_ENABLED=0 && rm -rf "$3.partial" &&
		go build -trimpath -ldflags='-s -w' -o "$3.partial/hutch" ./cmd/hutch &&
		go build -trimpath -ldflags='-s -w' -tags nethttpomithttp2 -o "$3.partial/hutch-guest" ./cmd/hutch-guest &&
		mv -T "$3.partial" "$3"`
	if r := capture(exec.Command("sh", "-c", build, "sh", releaseCommit, t.TempDir(), built)); r.code != 0 {
		t.Fatalf("build commit %.7s: %s", releaseCommit, r.stderr)
	}
	return built
}

// install puts a hutch and a hutch-guest in the node's own installation, beside this tree's kernel and images.
func (n *node) install(hutch, guest string) {
	n.t.Helper()
	const script = `cd "$1" && mkdir -p bin && { [ -d lib ] || cp -R "$2/lib" .; } &&
		cp --remove-destination "$3" bin/hutch && cp --remove-destination "$4" "lib/hutch/$5/hutch-guest"`
	if r := capture(exec.Command("sh", "-c", script, "sh", n.installation, prefix, hutch, guest, runtime.GOARCH)); r.code != 0 {
		n.t.Fatal(r.stderr)
	}
}

// nodeOfTheRelease starts a node with the release's programs.
func nodeOfTheRelease(t *testing.T, config string) *node {
	t.Helper()
	release, installation := buildRelease(t), t.TempDir()
	n := stoppedNode(t, config)
	n.installation = installation
	n.install(release+"/hutch", release+"/hutch-guest")
	n.start()
	return n
}

// The parked VM holds the release's hutch-guest, so this also shows that the node still speaks with that one.
func TestPeerATaskThatTheReleaseParkedGoesOn(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := nodeOfTheRelease(t, s.hosts+"approvals: {hold: 1s}")
	id := n.shopTask("", "get first; echo kept >note", "get before; post order; get after", "cp note /out")
	order := n.awaitProposal(id, "pending")
	n.awaitState(id, "parked")
	n.stop()

	n.install(prefix+"/bin/hutch", prefix+"/lib/hutch/"+runtime.GOARCH+"/hutch-guest")
	n.start()
	equal(t, "the task after the upgrade", n.task(id).State, "parked")
	equal(t, "its proposal's digest", n.awaitProposal(id, "pending").Digest, order.Digest)
	s.wantWrites("/order", 0)

	n.ok("approve", order.ID)
	log := n.finalLog(id)
	contains(t, log, "GET /first #1\nGET /before #1\nPOST /order #1\nstatus 200\nGET /after #1\n")
	s.wantWrites("/order", 1)
	equal(t, "proposals", len(n.proposals()), 1)
	// A node that could not load the checkpoint would go back to an earlier one, and the task would succeed all the same.
	equal(t, "starts of the step that was parked", s.count("GET", "/before"), 1)
	equal(t, "a checkpoint was passed over: "+log, strings.Contains(log, "going back further"), false)
	n.ok("wait", id, "--out", "results")
	equal(t, "the file from before the upgrade", readFile(t, n.dir+"/results/note"), "kept\n")
}

func TestPeerANodeOfTheReleaseWorksUnderThisHubAndThenEncrypts(t *testing.T) {
	t.Parallel()
	shop := newUpstream(t, nil, "shop.test")
	n, f := nodeOfTheRelease(t, shop.hosts+orderPolicy), newFleet(t)
	f.enrol(n, "pi-1", "--allow", "apply")
	encrypts := func() bool { return decode[[]struct{ Encrypts bool }](f.node, "fleet", "nodes")[0].Encrypts }
	order := func(body string) {
		id, p := f.proposeOrder(body)
		f.ok("fleet", "approve", p.ID, "--wait", "4m")
		f.awaitProposal(id, "sent")
		f.awaitSameLog(n, "pi-1")
	}
	f.ok("hub", "rotate", "recovery", "recovery.json")
	f.ok("hub", "rotate", "hub", "--wait", "4m")
	f.file("token", "a-value")
	f.everywhere("apply", f.file("nodes.yaml", "secrets: {API_TOKEN: {file: token, hosts: [api.test]}}"))
	order("one")
	equal(t, "it encrypts", encrypts(), false)
	f.fails(1, []string{"hub", "rotate", "admin"}, "pi-1 runs a hutch that knows only the first admin's key")
	f.fails(1, []string{"fleet", "rotate", "keys", "--all", "--wait", "4m"}, "no command that this version")
	f.fails(1, []string{"fleet", "doctor", "--all"}, "pi-1 runs the first release", "upgrade hutch on it")
	f.ok("fleet", "label", "pi-1", "job=shop")
	deployment := f.file("shop.yaml", "{name: shop, select: {job: shop}, config: {labels: {site: north}}}")
	contains(t, f.ok("fleet", "deploy", deployment), "its hutch takes no deployments")

	n.stop()
	n.install(prefix+"/bin/hutch", prefix+"/lib/hutch/"+runtime.GOARCH+"/hutch-guest")
	n.start()
	eventually(t, "it encrypts", encrypts)
	eventually(t, "it has the deployment", func() bool { return f.member("pi-1").Labels["site"] == "north" })
	f.ok("hub", "rotate", "admin", "--wait", "4m")
	f.everywhere("rotate", "keys")
	contains(t, f.ok("fleet", "journal", "--all", "--wait", "4m"), "the node starts")
	order("two")
	equal(t, "writes", len(shop.requests("POST")), 2)
	contains(t, f.ok("fleet", "revoke", "pi-1"), "API_TOKEN")
}
