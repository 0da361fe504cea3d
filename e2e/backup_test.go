package e2e

import (
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// contents maps each path under a folder to what it holds.
func contents(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		found[path] = ""
		if err == nil && entry.Type().IsRegular() {
			found[path] = readFile(t, path)
		}
		return err
	}))
	return found
}

func TestARestoredNodeSendsNothingAgainUnasked(t *testing.T) {
	t.Parallel()
	backedUp := make(chan struct{})
	goOn := sync.OnceFunc(func() { close(backedUp) })
	defer goOn()
	u := newUpstream(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			<-backedUp
		}
	}), "a.test")
	n := newNode(t, u.hosts+`policy: [{read: "https://a.test/wait"}, {write: "https://a.test/ask", secret: KEY}, {write: "https://a.test/free", approvers: 0}]`)
	n.setSecret("KEY", "kept-in-the-backup", "--host", "a.test")
	asker := n.ok(sh("echo logged; echo kept >/out/file; curl -sS -H 'Prefer: respond-async' -d one https://a.test/ask",
		"-d", "--write", "https://a.test/ask", "--secret", "KEY")...)
	live := n.ok(sh("curl -sS https://a.test/wait; curl -sS -d late https://a.test/free",
		"-d", "--no-checkpoints", "--read", "https://a.test/wait", "--write", "https://a.test/free")...)
	n.awaitState(asker, "succeeded")
	n.awaitState(live, "running")
	asked := n.awaitProposal(asker, "pending")

	file := n.dir + "/node.tar"
	contains(t, n.run("backup", file).stderr, "secrets and private keys")
	info, err := os.Stat(file)
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	goOn()
	n.ok("approve", asked.ID)
	n.awaitState(live, "succeeded")
	equal(t, "writes after the backup", len(u.requests("POST")), 2)

	n.fails(1, []string{"restore", "--replace", file}, "already running")
	n.stop()
	n.fails(1, []string{"restore", file}, "--replace")
	contains(t, n.ok("restore", "--replace", file), "1 were live", "1 were open", "before-restore-")
	aside, _ := filepath.Glob(n.home + "/before-restore-*/hutch.db")
	equal(t, "earlier databases", len(aside), 1)
	n.start()

	contains(t, n.awaitState(live, "failed").Reason, "restored from a backup")
	equal(t, "revision", n.awaitProposal(asker, "unknown").Revision, asked.Revision+1)
	n.fails(1, []string{"approve", asked.ID}, "may have been sent")
	equal(t, "body", n.ok("proposals", asked.ID, "--body"), "one")
	contains(t, n.ok("logs", asker), "logged")
	n.ok("wait", asker, "--out", "got")
	equal(t, "output", readFile(t, n.dir+"/got/file"), "kept\n")
	contains(t, n.ok("secret", "ls"), "KEY")
	contains(t, n.ok("audit"), "take a backup", "restored")

	// The policy asks for no approver, and the node has forgotten that this write went out.
	n.ok("rewind", live, "0")
	equal(t, "may repeat", n.awaitProposal(live, "pending").MayRepeat, true)
	n.ok("cancel", live)
	equal(t, "writes after the restore", len(u.requests("POST")), 2)
}

func TestABadBackupIsRefusedAndNothingChanges(t *testing.T) {
	t.Parallel()
	n := stoppedNode(t, "")
	n.fails(1, []string{"backup", "none.tar"}, "no node has run")
	must(t, exec.Command("tar", "-xzf", "testdata/format-1.tar.gz", "-C", n.home).Run())
	whole := n.run("backup", "-").stdout
	contains(t, capture(exec.Command("tar", "-tf", n.dir+"/"+n.file("whole.tar", whole))).stdout, "backup.json\n", "config/hutch.yaml\n", "sha256\n")

	before := contents(t, n.home)
	for _, bad := range []struct{ content, complaint string }{
		{whole[:len(whole)/2], "cut short"},
		{strings.Replace(whole, "old body", "new body", 1), "damaged"},
		{strings.Replace(whole, `{"format":1,"kind"`, `{"format":2,"kind"`, 1), "upgrade hutch"},
		{"", "no backup"},
	} {
		n.fails(1, []string{"restore", "--replace", n.file("bad.tar", bad.content)}, bad.complaint)
	}
	equal(t, "the home is as it was", maps.Equal(before, contents(t, n.home)), true)

	other := stoppedNode(t, "name: overwritten")
	if r := other.pipe(whole, "restore", "-"); r.code != 0 {
		t.Fatal(r.stderr)
	}
	equal(t, "config", readFile(t, other.home+"/hutch.yaml"), readFile(t, n.home+"/hutch.yaml"))
	other.start()
	equal(t, "log", other.ok("logs", "old"), "logged")
	equal(t, "proposal", other.proposals()[0].State, "unknown")
}
