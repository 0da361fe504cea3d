package e2e

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
)

// terminal is a hutch command on a real pseudo-terminal.
type terminal struct {
	t    *testing.T
	cmd  *exec.Cmd
	file *os.File

	mu     sync.Mutex
	screen string
	seen   int // expect has passed this much of it
}

func (n *node) onTerminal(args ...string) *terminal {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	n.t.Cleanup(cancel)
	term := &terminal{t: n.t, cmd: n.command(ctx, args...)}
	var err error
	term.file, err = pty.StartWithSize(term.cmd, &pty.Winsize{Rows: 30, Cols: 100})
	must(n.t, err)
	n.t.Cleanup(func() {
		term.file.Close()
		if n.t.Failed() {
			n.t.Logf("the screen:\n%q", term.text())
		}
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			size, err := term.file.Read(buffer)
			if err != nil {
				return
			}
			term.mu.Lock()
			term.screen += string(buffer[:size])
			term.mu.Unlock()
		}
	}()
	return term
}

func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen
}

// expect waits for a text, and then types keys.
func (term *terminal) expect(text, keys string) {
	term.t.Helper()
	eventually(term.t, "the terminal shows "+text, func() bool { return strings.Contains(term.text()[term.seen:], text) })
	term.seen += strings.Index(term.text()[term.seen:], text) + len(text)
	if keys != "" {
		_, err := term.file.WriteString(keys)
		must(term.t, err)
	}
}

func (term *terminal) exitCode() int {
	_ = term.cmd.Wait()
	return term.cmd.ProcessState.ExitCode()
}

func TestTheQuestionIsAskedInPlaceAndCannotBeForged(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	term := n.onTerminal(sh(`printf '\033[8mconceal\n'; printf 'rm -rf\r\033[2Kharmless' | curl -sS --data-binary @- https://a.test/one
		curl -sS -d two https://a.test/two; curl -sS -d three https://a.test/three`, "--write", "https://a.test/*")...)
	_, err := term.file.WriteString("y\n") // typed ahead: it must answer nothing
	must(t, err)
	term.expect(`\x1b[8mconceal`, "")
	term.expect("POST https://a.test/one", "")
	term.expect(`| rm -rf\x0d\x1b[2Kharmless`, "")
	term.expect("Send it?", "maybe\n")
	term.expect("Send it?", "")
	equal(t, "requests before the answer", len(u.requests("")), 0)
	term.expect("[l]ater: ", "y\n")
	term.expect("POST /one #1", "")
	term.expect("Send it?", "n\n")
	term.expect(`"error":"denied"`, "")
	term.expect("Send it?", "\x03")
	equal(t, "exit code after Ctrl-C", term.exitCode(), 130)
	equal(t, "escape characters on the screen", strings.Count(term.text(), "\x1b"), 0)
	equal(t, "writes", len(u.requests("")), 1)
	equal(t, "the last proposal", n.proposals()[2].State, "withdrawn")
}

func TestAnInteractiveShell(t *testing.T) {
	t.Parallel()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	term := n.onTerminal("run", "-it", "--name", "shell", "--write", "https://a.test/*", "--", "sh")
	term.expect("# ", "stty size\r")
	term.expect("30 100", "")
	must(t, pty.Setsize(term.file, &pty.Winsize{Rows: 40, Cols: 120}))
	term.expect("# ", `until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; sh -c 'echo re""sized; exec sleep 999'`+"\r")
	term.expect("resized", "\x03")
	term.expect("# ", "curl -d x https://a.test/w\r")
	term.expect("[l]ater: ", "y\r")
	term.expect("POST /w #1", "")

	second := n.onTerminal("exec", "-it", "shell", "--", "sh")
	second.expect("# ", "tty; exit 4\r")
	second.expect("/dev/pts/1", "")
	equal(t, "exec's exit code", second.exitCode(), 4)
	term.expect("# ", "exit 3\r")
	equal(t, "run's exit code", term.exitCode(), 3)
}

func TestPipedInputExecAndCopy(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	input := strings.Repeat("binary \x00\xff\n", 50_000)
	if r := n.pipe(input, "run", "-i", "--", "cat"); r.stdout != input || r.code != 0 {
		t.Errorf("cat gave %d of %d bytes, exit code %d: %s", len(r.stdout), len(input), r.code, r.stderr)
	}

	id := n.ok(sh("echo kept >/etc/note; echo result >/out/r; until [ -e stop ]; do sleep 0.2; done", "-d")...)
	equal(t, "exec", n.pipe("abc", "exec", "-i", id, "--", "sh", "-c", "tr a-z A-Z; echo err >&2; exit 5"), result{"ABC", "err\n", 5})
	n.file("tree/leaf", "green")
	n.ok("cp", "tree", id+":/tmp")
	n.ok("cp", "tree/leaf", id+":renamed")
	n.ok("cp", id+":/tmp/tree", "back")
	equal(t, "a folder, in and out", readFile(t, n.dir+"/back/leaf"), "green")
	n.fails(1, []string{"cp", id + ":/missing", "."}, "no such file")
	n.run("cp", "tree/leaf", id+":stop") // the task may end before it answers
	n.ok("wait", id)

	n.ok("cp", id+":renamed", id+".txt")
	n.ok("cp", id+":/etc/note", ".")
	n.ok("cp", id+":/out", ".")
	equal(t, "files of a task that has ended", readFile(t, n.dir+"/"+id+".txt")+readFile(t, n.dir+"/note")+readFile(t, n.dir+"/out/r"), "greenkept\nresult\n")
	contains(t, n.audit("exec")[0].Detail, "exec sh -c tr")
}
