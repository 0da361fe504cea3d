//go:build peers

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// shownCommand is a command in a guide's console block, without its prompt, and the output under it.
type shownCommand struct{ line, output string }

// shownCommands returns the commands under a heading of the guide to finding grants, of which there must be count.
func shownCommands(t *testing.T, heading string, blocks, count int) (commands []shownCommand) {
	t.Helper()
	for line := range strings.Lines(strings.Join(guideBlocks(t, "finding-grants.md", heading, "console", blocks), "")) {
		if strings.HasPrefix(line, "$ ") || strings.HasPrefix(line, "# ") {
			commands = append(commands, shownCommand{line: strings.TrimSpace(line[2:])})
		} else {
			commands[len(commands)-1].output += line
		}
	}
	if len(commands) != count {
		t.Fatalf("there are %d commands under %q, and the test runs %d", len(commands), heading, count)
	}
	return commands
}

// pattern matches the output that is shown, in which "..." stands for any text and spacing does not count.
func (c shownCommand) pattern() *regexp.Regexp {
	words := strings.Fields(regexp.QuoteMeta(c.output))
	return regexp.MustCompile("(?s)" + strings.NewReplacer(`\.\.\.`, ".*", " ", `\s+`).Replace(strings.Join(words, " ")))
}

// typeShown wants an exit code, and the output that the guide shows.
func (n *node) typeShown(c shownCommand, code int) result {
	n.t.Helper()
	r := n.typeLine(c.line, "")
	if r.code != code || !c.pattern().MatchString(r.stdout+r.stderr) {
		n.t.Fatalf("%s: exit code %d, want %d and:\n%s", c.line, r.code, code, c.output)
	}
	return r
}

func TestPeerFindingTheGrantsForANewTask(t *testing.T) {
	t.Parallel()
	const token, issues = "marker-of-github", "api.github.com/repos/acme/shop/issues"
	mux := http.NewServeMux()
	for route, reply := range map[string]string{
		"GET " + issues:                   `[{"number":7},{"number":9}]`,
		"GET " + issues + "/{n}/comments": `[]`,
		"POST " + issues:                  `{"number":10}`,
		"POST logs.example.com/search":    `[{"message":"the checkout timed out"}]`,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, reply) })
	}
	world := newUpstream(t, mux, "api.github.com", "logs.example.com")
	n := newNode(t, world.hosts)
	runAndApprove := func(c shownCommand) {
		term := n.lineOnTerminal(c.line)
		term.expect("2 issues, 1 errors", "")
		term.expect("[l]ater: ", "y\n")
		equal(t, "exit code", term.exitCode(), 0)
	}

	file := guideBlocks(t, "finding-grants.md", "Run it with no grants", "yaml", 1)[0]
	n.file("digest.yaml", file)
	first := shownCommands(t, "Run it with no grants", 1, 2)
	n.follow(first[0].line, token)
	n.typeShown(first[1], 22)
	equal(t, "requests sent with no grants", len(world.requests("")), 0)

	explore := shownCommands(t, "Try requests in a shell", 3, 5)
	shell := n.lineOnTerminal(explore[0].line)
	typeInVM := func(c shownCommand) {
		shell.expect("# ", c.line+"\n")
		for line := range strings.Lines(c.output) {
			shell.expect(strings.TrimSpace(line), "")
		}
	}
	typeInVM(explore[1])
	n.typeShown(explore[2], 0)
	typeInVM(explore[3])
	typeInVM(explore[4])
	equal(t, "the shell's exit code", shell.exitCode(), 0)

	wide := shownCommands(t, "Run it once with wide grants", 1, 2)
	runAndApprove(wide[0])
	n.typeShown(wide[1], 0)

	n.file("digest.yaml", file+guideBlocks(t, "finding-grants.md", "Narrow them", "yaml", 1)[0])
	check := shownCommands(t, "Check them", 3, 5)
	n.typeShown(check[0], 0)
	n.typeShown(check[1], 1)
	n.typeShown(check[2], 0)
	contains(t, n.typeShown(check[3], 1).stderr, " 2 differ")
	runAndApprove(check[4])
	equal(t, "the last run has suggested lines", strings.Contains(n.ok("show", "digest"), "refused"), false)

	filed := 0
	for _, r := range world.requests("POST") {
		if r.host == "api.github.com" {
			filed++
			equal(t, "Authorization", r.header.Get("Authorization"), "Bearer "+token)
		}
	}
	equal(t, "issues filed", filed, 2)
}
