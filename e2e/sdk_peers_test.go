//go:build peers

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// sdk is one of the two, as scripts/sdk-install.sh has installed it.
type sdk struct {
	language, extension string // as in the guide, and of a program
	interpreter         string
	sandboxTests        string
	fleetTests          string
	testFlags           []string
	ran                 *regexp.Regexp // in the output of tests that were found
}

// run writes a program where the node's commands run, and returns what it prints. It must succeed.
func (s sdk) run(n *node, program string, flags ...string) string {
	n.t.Helper()
	modules, err := filepath.Abs("../.cache/sdk/npm/node_modules")
	must(n.t, err)
	_ = os.Symlink(modules, n.dir+"/node_modules") // an earlier run may have
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	hutch := n.command(ctx)
	cmd := exec.CommandContext(ctx, s.interpreter, append(flags, n.file("program"+s.extension, program))...)
	cmd.Dir, cmd.WaitDelay, cmd.Env = n.dir, hutch.WaitDelay, append(hutch.Env, "PATH="+prefix+"/bin:"+os.Getenv("PATH"))
	r := capture(cmd)
	if r.code != 0 {
		n.t.Fatalf("exit code %d\n%s%s", r.code, r.stdout, r.stderr)
	}
	return r.stdout + r.stderr
}

func (s sdk) test(n *node, file string) {
	n.t.Helper()
	if said := s.run(n, readFile(n.t, file), s.testFlags...); !s.ran.MatchString(said) {
		n.t.Errorf("%s ran no tests:\n%s", file, said)
	}
}

// firstExample is the guide's first in the SDK's language.
func (s sdk) firstExample(t *testing.T) string {
	return regexp.MustCompile("(?s)```" + s.language + "\n(.*?)```").FindStringSubmatch(readFile(t, "../docs/guides/sdks.md"))[1]
}

func TestPeerSDK(t *testing.T) {
	t.Parallel()
	python, err := filepath.Abs("../.cache/sdk/python/bin/python")
	must(t, err)
	for _, s := range []sdk{
		{
			"python", ".py", python, "../sdk/python/tests/test_sandbox.py", "../sdk/python/tests/test_fleet.py",
			[]string{"-m", "unittest"}, regexp.MustCompile(`Ran [1-9]`),
		},
		{
			"typescript", ".mjs", "node", "../sdk/typescript/tests/sandbox.test.mjs", "../sdk/typescript/tests/fleet.test.mjs",
			nil, regexp.MustCompile(`pass [1-9]`),
		},
	} {
		t.Run(s.language+"/sandbox", func(t *testing.T) {
			t.Parallel()
			api := newUpstream(t, nil, "api.test")
			n := stoppedNode(t, api.hosts) // the SDK starts it
			n.seed("base")
			n.seed("python")
			equal(t, "the guide's first example", s.run(n, s.firstExample(t)), "0 A is 1\n\n")
			s.test(n, s.sandboxTests)
			equal(t, "writes", len(api.requests("POST")), 1)
			n.ok("audit", "verify")
		})
		t.Run(s.language+"/fleet", func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.enrol(newNode(t, "labels: {site: north}"), "pi")
			s.test(f.node, s.fleetTests)
		})
	}
}
