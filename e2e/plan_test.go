package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const planTask = `
name: order
state: 1MiB
grants: [write: "https://shop.test/**"]
steps:
  - run: echo real >/out/before; ls /state
  - name: order
    plan: true
    run: |
      curl -fsS -X PUT https://shop.test/a >/out/rehearsed
      curl -fsS -X PUT https://shop.test/b | tee /state/rehearsed /out/before
  - run: echo went on
`

func TestAPlanKeepsItsRehearsalToItself(t *testing.T) {
	t.Parallel()
	shop := newUpstream(t, nil, "shop.test")
	n := newNode(t, shop.hosts+"approvals: {hold: 100ms}\npolicy: [{write: 'https://shop.test/**', dry_run: {query: dry=1}}]")
	realWrites := func() (paths []string) {
		for _, r := range shop.requests("PUT") {
			if !strings.Contains(r.target, "dry=1") {
				paths = append(paths, r.target)
			}
		}
		return paths
	}
	outputs := func(id string) string {
		dir := t.TempDir()
		n.run("wait", id, "--out", dir)
		return fmt.Sprint(len(existing(t, dir+"/*")), " ", readFile(t, dir+"/before"))
	}

	id := n.ok("run", "-d", n.file("task.yaml", planTask))
	p := n.awaitProposal(id, "pending")
	n.awaitState(id, "parked")
	contains(t, n.ok("show", id), "its output is a rehearsal")
	contains(t, n.ok("proposals", p.ID), "PLAN plan:order", "1. PUT https://shop.test/a", "2. PUT https://shop.test/b")

	fork := n.ok("fork", id, "parked")
	equal(t, "a fork's plan may repeat its parent's", n.awaitProposal(fork, "pending").MayRepeat, true)
	n.awaitState(fork, "parked")
	n.ok("cancel", fork)
	equal(t, "the outputs of a cancelled rehearsal", outputs(fork), "1 real\n")

	n.kill()
	n.start()
	n.ok("deny", p.ID, "--reason", "not today")
	contains(t, n.awaitState(id, "failed").Reason, "not today")
	equal(t, "the outputs after a denial", outputs(id), "1 real\n")
	logs := n.run("logs", id)
	contains(t, logs.stderr, "step order is a rehearsal", "was only a rehearsal")
	equal(t, "the last step ran", strings.Contains(logs.stdout, "went on"), false)
	n.fails(1, []string{"rewind", id, "order", "--skip"}, "cannot be skipped")
	equal(t, "writes", len(realWrites()), 0)

	id = n.ok("run", "-d", "task.yaml")
	contains(t, n.ok("approve", n.awaitProposal(id, "pending").ID), "its 2 writes are done")
	n.awaitState(id, "succeeded")
	equal(t, "writes", fmt.Sprint(realWrites()), "[/a /b]")
	contains(t, outputs(id), "2 PUT /b")
	equal(t, "the denied run left state", strings.Contains(n.run("logs", id).stdout, "rehearsed"), false)

	drafts := existing(t, n.home+"/tasks/*/plan-*")
	n.ok("prune")
	for _, draft := range drafts {
		_, err := os.Stat(draft)
		equal(t, draft+" is pruned with its checkpoints", os.IsNotExist(err), true)
	}
}
