package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/client"
)

// onHost runs a script where the node's commands run.
func (n *node) onHost(script string) string {
	n.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = n.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + n.dir}
	r := capture(cmd)
	if r.code != 0 {
		n.t.Fatalf("%s: %s", script, r.stderr)
	}
	return strings.TrimSpace(r.stdout)
}

func TestFilesOnTheirWayIntoAndOutOfATask(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	n.onHost(`git init -q --template= .; echo .env > .gitignore; echo key > .env; mkdir -p lib; cp .env .gitignore lib; echo new > new`)
	started := n.run(sh(`git config core.fsmonitor 'touch ran; false'; git init -q --template= /out/repo; touch /out/repo/work
		echo old > real; chown 7:8 real; chmod 751 real; cp -p real other; ln -s real link; ln -s other link2
		echo ready; until [ -e /tmp/end ]; do sleep 0.2; done`, "-d", "--in", ".")...)
	id, c := strings.TrimSpace(started.stdout), client.New(client.Options{Home: n.home})
	contains(t, started.stderr, "left out of .", ".env; lib/.env")
	eventually(t, "the task is ready", func() bool { return strings.Contains(n.ok("logs", id), "ready") })

	contains(t, n.run("cp", "lib", id+":copy").stderr, "left out of lib")
	n.ok("cp", ".env", id+":named")
	n.ok("cp", "new", id+":link2")
	must(t, c.WriteFile(t.Context(), id, "link", []byte("written\n"), 0o644))
	seen := n.ok("exec", id, "--", "sh", "-c", "find . -name .env; cat named real other; stat -c '%a %u:%g' real other")
	equal(t, "the task's files", seen, "key\nwritten\nnew\n751 7:8\n751 7:8")

	contains(t, n.run("cp", id+":/task/.", ".").stderr, "left out: .git")
	equal(t, "what git runs on the host", n.onHost("git status > /dev/null; cat real; ls ran 2> /dev/null || true"), "written")
	config, _, err := c.Open(t.Context(), id, ".git/config")
	must(t, err)
	read, _ := io.ReadAll(config)
	config.Close()
	contains(t, string(read), "fsmonitor")

	must(t, c.WriteFile(t.Context(), id, "/tmp/end", nil, 0o644))
	contains(t, n.run("wait", id, "--out", "a").stderr, "left out: repo/.git")
	must(t, c.Outputs(t.Context(), id, n.dir+"/b"))
	equal(t, "outputs", n.onHost("find a b -mindepth 2"), "a/repo/work\nb/repo/work")
	n.fails(125, sh("true", "--out", ".git/hooks"), "choose another folder")
}

func TestAChildAndAStateKeepAWorkingRepository(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	const commit = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m"
	first := `git init -q --template= r; (cd r; ` + commit + ` parent)
		hutch-guest run --in r --out /state -- sh -ec 'cd r; ` + commit + ` child; cp -a /task/r /out'`
	n.ok(sh(first, "--name", "job", "--state", "1MiB")...)
	equal(t, "the history", n.ok(sh("git -C /state/r log --format=%s", "--name", "job", "--state", "1MiB")...), "child\nparent")
}
