package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// shellIn runs a script on the host, with no git settings of this machine.
func shellIn(t *testing.T, dir, input, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	cmd.Env = append(os.Environ(), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@a.test", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@a.test")
	r := capture(cmd)
	if r.code != 0 {
		t.Fatalf("%s: %+v", script, r)
	}
	return r.stdout
}

func patchedNames(patch string) string {
	var names []string
	for _, found := range regexp.MustCompile(`(?m)^diff --git a/(\S+)`).FindAllStringSubmatch(patch, -1) {
		names = append(names, found[1])
	}
	return strings.Join(names, " ")
}

func TestAWorkspaceComesBackAsAPatch(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts+"\napprovals: {hold: 1s}")
	shellIn(t, n.dir, "", `git init -q repo; cd repo; mkdir -p app/src app/old; printf '*.log\n/app/build\n' >.gitignore; cd app
		echo one >a.txt; echo b >src/b.go; echo x >old/x; echo kept | tee kept.log >src/moved.log; echo w >.wh.a.txt; echo .env >.gitignore
		git add ..; git add -f kept.log src; git commit -qm first; echo secret >.env; cp -a ../../repo ../../copy`)
	app := n.dir + "/repo/app"
	must(t, syscall.Mkfifo(app+"/pipe", 0o600))
	started := n.run("run", "-d", "--workspace", app, "--in", n.file("prompt.txt", "go"), n.file("task.yaml", `
user: "1000"
grants: [{write: "https://a.test/"}]
steps:
  - {name: edit, run: "ls -A; echo two >>a.txt; echo more >>kept.log; echo done >>prompt.txt; mkdir build; touch build/o new.log .env src/b.go"}
  - {name: move, run: "mv src lib; rm -r old; ln -s lib old; git init -q; curl -sS -d x https://a.test/"}
  - {name: wait, run: "echo three >>a.txt; echo ready; until [ -e /tmp/go ]; do sleep 0.2; done; head -c 9 /dev/zero >blob; exit 3"}`))
	id := strings.TrimSpace(started.stdout)
	contains(t, started.stderr, "pipe: a named pipe", ".env")

	equal(t, "a command that comes at once", n.ok("exec", id, "--", "cat", ".wh.a.txt"), "w")

	n.awaitState(id, "parked")
	equal(t, "what went in", n.ok("logs", id), ".gitignore\n.wh.a.txt\na.txt\nkept.log\nold\nprompt.txt\nsrc")
	equal(t, "parked", patchedNames(n.ok("diff", id)), "a.txt kept.log lib/b.go lib/moved.log old old/x src/b.go src/moved.log")
	contains(t, n.ok("apply", id, "--to", "edit"), "modified  a.txt")
	equal(t, "a.txt", readFile(t, app+"/a.txt"), "one\ntwo\n")

	n.ok("approve", n.awaitProposal(id, "pending").ID)
	eventually(t, "it is in its last step", func() bool { return strings.Contains(n.run("logs", id).stdout, "ready") })
	contains(t, n.ok("diff", id, "--from", "move"), " one\n two\n+three")
	moved := patchedNames(n.ok("diff", id, "--from", "edit", "--to", "move"))
	equal(t, "between two checkpoints", moved, "lib/b.go lib/moved.log old old/x src/b.go src/moved.log")

	writeFile(t, app+"/old/x", "mine\n")
	n.fails(1, []string{"apply", id}, "nothing was changed", "\n  old/x\n")
	equal(t, "a.txt after a conflict", readFile(t, app+"/a.txt"), "one\ntwo\n")
	writeFile(t, app+"/old/x", "x\n")
	n.ok("apply", id)
	equal(t, "a.txt from the running task", readFile(t, app+"/a.txt"), "one\ntwo\nthree\n")

	n.ok("exec", id, "--", "touch", "/tmp/go")
	n.awaitState(id, "failed")
	n.ok("prune")
	n.kill()
	n.start()
	equal(t, "what was left to apply", n.ok("apply", id), "added  blob")
	shellIn(t, n.dir+"/copy/app", n.run("diff", id).stdout, `git status; git apply --3way --directory="$(git rev-parse --show-prefix)"
		diff -r --no-dereference -x pipe . ../../repo/app`)
	contains(t, n.ok("audit", "--task", id), "read the workspace's changes from edit to move")
}

func TestApplyKeepsWorkThatACrashHasTakenFromItsTask(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	app := n.dir + "/app"
	shellIn(t, n.dir, "", "git init -q app; cd app; echo 0 >count; seq 9 >lines; echo >pipe; git add .; git commit -qm first")
	id := n.ok("run", "-d", "--workspace", app, n.file("task.yaml", `steps: [{run: "echo 1 >count; rm pipe; mkfifo pipe"}, {run: "echo ready; sleep 600"}]`))
	eventually(t, "it is in its last step", func() bool { return strings.Contains(n.run("logs", id).stdout, "ready") })
	n.ok("exec", id, "--", "sh", "-c", "echo 2 >count; echo late >late; sed -i 1s/1/one/ lines")
	writeFile(t, app+"/lines", "1\n2\n3\n4\n5\n6\n7\n8\nnine\n")
	n.fails(1, []string{"apply", id}, "\n  lines\n", "git stash")
	shellIn(t, app, "", "git stash -u")
	contains(t, n.ok("apply", id), "deleted   pipe")
	equal(t, "both edits", shellIn(t, app, "", "git add -A && git stash pop >&2; echo $(cat lines)"), "one 2 3 4 5 6 7 8 nine\n")

	n.kill()
	n.start()
	n.fails(1, []string{"apply", id}, "\n  count\n")
	n.run("exec", id, "--", "sh", "-c", "echo o >/proc/sysrq-trigger; poweroff -f")
	n.awaitState(id, "failed")
	contains(t, n.run("diff", id).stderr, "as of checkpoint step-1")
	n.fails(1, []string{"apply", id}, "\n  count\n")
	equal(t, "the later work", readFile(t, app+"/count")+readFile(t, app+"/late"), "2\nlate\n")
}

func TestAShellOpensInAFreshVM(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	must(t, os.Mkdir(n.dir+"/empty", 0o755))
	term := n.onTerminal("shell", "--workspace", "empty", "--name", "mine", "--no-checkpoints",
		n.file("task.yaml", "{name: hourly, every: 1h, env: {A: from-the-file}, steps: [{run: touch never}]}"))
	term.expect("# ", "printf '\\033[2J%s\\n' $A >note; tty\n")
	term.expect("/dev/pts/0", "exit 7\n")
	equal(t, "its exit code", term.exitCode(), 7)

	term = n.onTerminal("diff", "mine")
	term.expect("[2Jfrom-the-file", "")
	equal(t, "the diff has a raw escape", strings.Contains(term.text(), "\x1b[2J"), false)
	equal(t, "changes", patchedNames(n.ok("diff", "mine")), "note")

	equal(t, "from a pipe", n.pipe("echo $((6*7))", "shell", "--name", "plain").stdout, "42\n")
	n.fails(1, []string{"diff", "plain"}, "has no workspace")
	n.fails(125, []string{"run", "--workspace", "task.yaml", "--", "true"}, "is not a folder")
	n.fails(125, []string{"run", "--workspace", "empty", "--in", ".", "--", "true"}, "would be mixed")
	n.fails(125, []string{"run", "--workspace", "empty", "task.yaml"}, "a schedule has no workspace")
}
