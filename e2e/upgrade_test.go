package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// installVersion makes an installation as the tarball gives, with only what a task needs.
func installVersion(t *testing.T, version string) string {
	dir := t.TempDir()
	shell(t, `lib=lib/hutch/$3; mkdir -p "$2/bin" "$2/$lib/images"; cd "$1"; cp bin/hutch "$2/bin"
		cp -R $lib/kernel $lib/modules $lib/hutch-guest "$2/$lib"; echo "$4" >"$2/$lib/version"
		cp $lib/images/base.json $lib/images/"$(grep -o '[0-9a-f]\{64\}' $lib/images/base.json | head -n 1).erofs" "$2/$lib/images"`,
		prefix, dir, runtime.GOARCH, version)
	return dir
}

func shell(t *testing.T, script string, args ...string) {
	t.Helper()
	if r := capture(exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)); r.code != 0 {
		t.Fatalf("%s: %s", script, r.stderr)
	}
}

// releaseOf packs a copy of an installation, after a script has changed that. In it $lib is the folder of the guest's files.
func releaseOf(t *testing.T, installation, version, change string) string {
	dir := t.TempDir()
	shell(t, `cp -R "$1" "$2/hutch"; cd "$2/hutch"; lib=lib/hutch/$3; echo "$4" >$lib/version; cp "$5/bin/hutch-plain" bin/hutch
		`+change+`
		cd ..; tar -c hutch | gzip -1 >release.tar.gz; rm -r hutch`, installation, dir, runtime.GOARCH, version, prefix)
	return dir + "/release.tar.gz"
}

// buildWith returns a line for releaseOf that builds the node with a statement added at the start of a function.
func buildWith(t *testing.T, file, function, statement string) string {
	path, err := filepath.Abs("../" + file)
	must(t, err)
	before, after, found := strings.Cut(readFile(t, path), function)
	equal(t, file+" has "+function, found, true)
	dir := t.TempDir()
	writeFile(t, dir+"/changed.go", before+function+strings.Replace(after, "\n", "\nif true {\n"+statement+"\n}\n", 1))
	writeFile(t, dir+"/overlay.json", fmt.Sprintf(`{"Replace": {%q: %q}}`, path, dir+"/changed.go"))
	shell(t, `CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -overlay "$1/overlay.json" -o "$1/hutch" ../cmd/hutch`, dir)
	return "cp " + dir + "/hutch bin/hutch"
}

// The node has no systemd here. A task is parked through every failure, and sends its write once in the end.
func TestUpgradesThatFailAndOneThatStays(t *testing.T) {
	t.Parallel()
	f, s := newFleet(t), newShop(t)
	settings := s.hosts + "approvals: {hold: 1s}\n"
	n := stoppedNode(t, settings)
	n.installation = installVersion(t, "1.0")
	n.start()
	f.enrol(n, "pi", "--allow", "upgrade")
	id := n.shopTask("", "get begun; post order")
	n.awaitState(id, "parked")

	upgrade := func(tarball string) []string { return []string{"fleet", "upgrade", tarball, "--all", "--json"} }
	wantRunning := func(version string) {
		t.Helper()
		status := decode[struct {
			Version string
			PID     int
		}](n, "status")
		equal(t, "the node", fmt.Sprint(status.Version, " ", status.PID), fmt.Sprint(version, " ", n.cmd.Process.Pid))
		eventually(t, "the hub has its version", func() bool { return f.awaitNode("pi", "online").Version == version })
	}
	fallsBack := func(change, cause string) {
		t.Helper()
		f.fails(1, upgrade(releaseOf(t, n.installation, "1.1", change)), "hutch 1.1 failed its trial, and the node is back on 1.0", cause)
		wantRunning("1.0")
		equal(t, "the task", n.task(id).State, "parked")
	}
	fallsBack(`rm -r $lib/images; printf '#!/bin/sh\necho junk >"$HUTCH_HOME/hutch.db"; echo "panic: junk" >&2; exit 2' >bin/hutch`, "panic: junk")
	fallsBack("rm -r $lib/images", "it could not run a VM: no such image")
	fallsBack(buildWith(t, "agent/internal/node/node.go", "func (n *Node) Run(", `panic("at work")`), "panic: at work")
	deaf := buildWith(t, "internal/mqtt/conn.go", "func Dial(", `return nil, errors.New("it is deaf")`)
	n.configure(settings + "fleet: {trial: 10s}")
	fallsBack("rm -r $lib/images; "+deaf, "it did not reach the hub: the hub did not answer: it is deaf")
	n.configure(settings)

	good := releaseOf(t, n.installation, "1.2", "")
	contains(t, f.ok(upgrade(good)...), `"skipped": false`)
	wantRunning("1.2")
	contains(t, n.ok("status"), "hutch 1.0, as installed")
	contains(t, f.ok(upgrade(good)...), `"skipped": true`)
	n.kill()
	n.start()
	wantRunning("1.2")
	n.ok("approve", n.awaitProposal(id, "pending").ID)
	n.awaitState(id, "succeeded")
	equal(t, "starts of the task", len(s.requests("GET")), 1)
	s.wantWrites("/order", 1)
	f.awaitSameLog(n, "pi")

	n.stop()
	writeFile(t, n.installation+"/lib/hutch/"+runtime.GOARCH+"/version", "1.3\n")
	n.start()
	equal(t, "the node once a later version is installed", decode[struct{ Version string }](n, "status").Version, "1.3")
	if _, err := os.Stat(n.home + "/releases/1.2"); err == nil {
		t.Error("the earlier release is kept")
	}
}
