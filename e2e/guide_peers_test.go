//go:build peers

package e2e

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// guideBlocks returns the code blocks in a language under one heading of a guide, of which there must be count.
// So a block that is added to the guide fails the test until the test runs it.
func guideBlocks(t *testing.T, page, heading, language string, count int) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(readFile(t, "../docs/guides/"+page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) != count {
		t.Fatalf("%s has %d %s blocks under %q, and the test runs %d", page, len(blocks), language, heading, count)
	}
	return blocks
}

// typeLine runs a line of a guide in a shell that finds this node's hutch.
func (n *node) typeLine(line, stdin string) result {
	// An emulated VM takes longer than the usual patience to install a coding agent.
	ctx, cancel := context.WithTimeout(n.t.Context(), 6*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-euc", line)
	cmd.Dir, cmd.Env = n.dir, append(n.command(ctx).Env, "PATH="+prefix+"/bin:"+os.Getenv("PATH"))
	cmd.Stdin, cmd.WaitDelay = strings.NewReader(stdin), 5*time.Second
	started := time.Now()
	r := capture(cmd)
	n.t.Logf("$ %s (%s)\n%s%s", strings.TrimSpace(line), time.Since(started).Round(time.Second), r.stdout, r.stderr)
	return r
}

// follow runs lines of a guide that must succeed, and returns their output. One that stores a secret is given that value.
func (n *node) follow(lines, secret string) (stdout string) {
	n.t.Helper()
	for line := range strings.Lines(lines) {
		stdin := ""
		if strings.HasPrefix(line, "hutch secret set ") {
			stdin = secret
		}
		r := n.typeLine(line, stdin)
		if r.code != 0 {
			n.t.Fatalf("%s: exit code %d", strings.TrimSpace(line), r.code)
		}
		stdout += r.stdout
	}
	return stdout
}

// lineOnTerminal starts a guide's hutch command on a terminal. A shell splits it into words.
func (n *node) lineOnTerminal(line string) *terminal {
	n.t.Helper()
	words, err := exec.Command("sh", "-c", `printf '%s\n' `+line).Output()
	must(n.t, err)
	args := strings.Split(strings.TrimSpace(string(words)), "\n")
	equal(n.t, "the program", args[0], "hutch")
	return n.onTerminal(args[1:]...)
}
