package e2e

import (
	"os"
	"testing"
)

func TestACancelKeepsTheLatestFiles(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts+"approvals: {hold: 1s}")
	running := n.shopTask("", "echo one >file", "echo two | tee file >/out/result; get hold/running")
	parked := n.shopTask("", "echo parked >/out/result; post order")
	s.await("GET", "/hold/running")
	n.awaitState(parked, "parked")
	n.ok("exec", running, "--", "env", "PASSWORD=hunter2", "true")
	n.ok("cancel", running, parked)

	for id, want := range map[string]string{running: "two\n", parked: "parked\n"} {
		n.fails(130, []string{"wait", id, "--out", id})
		equal(t, "what was in /out", readFile(t, n.dir+"/"+id+"/result"), want)
	}
	equal(t, "what cp says", n.run("cp", running+":file", "file").stderr, "")
	equal(t, "the latest file", readFile(t, n.dir+"/file"), "two\n")
	equal(t, "the command in the log", n.audit("exec")[0].Detail, "exec env PASSWORD=*** true")

	// Without the last checkpoint, as after a crash of the VM, the files are older.
	must(t, os.Remove(n.home+"/tasks/"+running+"/checkpoints/2"))
	n.fails(0, []string{"cp", running + ":file", "file"}, "as of checkpoint s1")
	s.wantWrites("/order", 0)
}

func TestARewindRunsAFailedStepAgainUnlessItIsSkipped(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	n := newNode(t, s.hosts)
	id := n.shopTask("", "true", "get flaky; false", "echo last")
	n.awaitState(id, "failed")

	n.fails(0, []string{"rewind", id, "s2"}, "step s2 failed, so it runs again")
	n.awaitState(id, "failed")
	n.awaitState(n.ok("fork", id, "2"), "failed")
	equal(t, "runs of the failed step", s.count("GET", "/flaky"), 3)

	n.ok("rewind", id, "s2", "--skip")
	contains(t, n.finalLog(id), "last")
	equal(t, "runs of the skipped step", s.count("GET", "/flaky"), 3)
}
