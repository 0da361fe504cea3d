package e2e

import (
	"os/exec"
	"testing"
)

// The fixture is the state folder of a node that ran one task, which proposed a
// write and ended. It must open in every later version, so it is never made anew.
func TestStateOfFormat1Opens(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := stoppedNode(t, u.hosts)
	must(t, exec.Command("tar", "-xzf", "testdata/format-1.tar.gz", "-C", n.home).Run())
	n.start()

	equal(t, "state", n.task("old").State, "succeeded")
	equal(t, "log", n.ok("logs", "old"), "logged")
	n.ok("wait", "old", "--out", "results")
	equal(t, "output", readFile(t, n.dir+"/results/file"), "kept\n")
	contains(t, n.ok("audit", "verify"), "signed by hutch/fixture")

	n.ok("approve", n.proposals()[0].ID)
	if writes := u.requests(""); len(writes) != 1 || writes[0].body != "old body" || writes[0].header.Get("Authorization") != "Bearer stored-in-format-1" {
		t.Errorf("the upstream got %+v", writes)
	}
}
