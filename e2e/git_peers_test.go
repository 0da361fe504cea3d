//go:build peers

package e2e

import (
	"os/exec"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

func TestPeerGitClonesFreelyAndPushesOnApproval(t *testing.T) {
	t.Parallel()
	const token = "git-token-kept-on-the-host"
	root := t.TempDir()
	must(t, exec.Command("git", "init", "--bare", root+"/shop.git").Run())
	subjects := func() string {
		return capture(exec.Command("git", "-C", root+"/shop.git", "log", "--all", "--format=%s")).stdout
	}
	n := newNode(t, newUpstream(t, testpeer.GitHandler(root, token), "git.test").hosts)
	n.setSecret("GIT_TOKEN", token, "--host", "git.test")

	id := n.ok(sh(`
		env -i /usr/bin/git clone https://git.test/shop.git
		cd shop
		echo 'price = 3' >price.py
		git add . && git commit -m 'Set the price'
		git push origin HEAD:refs/heads/main
		git clone -b main https://git.test/shop.git /tmp/again
		cmp price.py /tmp/again/price.py`,
		"-d", "--write", "https://git.test/**", "--api", "git.test=git", "--secret", "GIT_TOKEN")...)
	p := n.awaitProposal(id, "pending")
	contains(t, p.Preview, "refs/heads/main", "Set the price", "+price = 3")
	equal(t, "commits before approval", subjects(), "")
	n.ok("approve", p.ID)
	n.awaitState(id, "succeeded")
	equal(t, "commits", subjects(), "Set the price\n")
	equal(t, "proposals", len(n.proposals()), 1)
}
