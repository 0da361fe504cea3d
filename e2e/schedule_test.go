package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type scheduled struct {
	Name, Every           string
	Runs, Failures, Skips int
	LastRun               string `json:"last_run"`
	LastState             string `json:"last_state"`
	LastError             string `json:"last_error"`
	LastSkip              string `json:"last_skip"`
}

// awaitSchedule returns the node's one schedule, once it is as wanted.
func (n *node) awaitSchedule(what string, wanted func(scheduled) bool) (s scheduled) {
	n.t.Helper()
	eventually(n.t, what, func() bool {
		s = decode[[]scheduled](n, "schedule", "ls")[0]
		return wanted(s)
	})
	return s
}

func (n *node) audited(kind, state string) (details []string) {
	for _, r := range n.audit(kind) {
		if r.State == state {
			details = append(details, r.Detail)
		}
	}
	return details
}

func TestAScheduleGoesOnThroughBadSourcesAndACrash(t *testing.T) {
	t.Parallel()
	camera := t.TempDir()
	shoot := func(picture string) {
		writeFile(t, camera+"/next", picture)
		must(t, os.Rename(camera+"/next", camera+"/latest.jpg"))
	}
	const config = "limits: {runs: 2}\nsources:\n  camera: {newest: %q, settle: 0, timeout: %s}"
	n := newNode(t, fmt.Sprintf(config, camera+"/*.jpg", "1s"))
	n.file("look.sh", `cat sources/camera >>/state/seen; uniq /state/seen | xargs`)
	file := n.file("watch.yaml", "{name: watch, every: 1s, state: 1KiB, inputs: [look.sh], grants: [source: camera], steps: [run: sh look.sh]}")

	n.fails(125, []string{"run", "--source", "camara", file}, "no source camara", "did you mean camera?")
	contains(t, n.ok("run", file), "watch runs every 1s")
	n.awaitSchedule("a missing source shows", func(s scheduled) bool { return strings.Contains(s.LastError, "source camera: no file matches") })
	contains(t, n.ok("status"), "1 of 1 schedules")
	shoot("dry\n")
	n.awaitSchedule("it recovers", func(s scheduled) bool { return s.LastError == "" })
	shoot("\xff\xd8\xff\xe0")
	n.awaitSchedule("a cut picture shows", func(s scheduled) bool { return strings.Contains(s.LastError, "half-written") })
	shoot(strings.Repeat("x", 2000))
	n.awaitSchedule("a large state shows", func(s scheduled) bool { return strings.Contains(s.LastError, "larger than 1KiB") })

	n.kill()
	shoot("wet\n")
	n.configure(fmt.Sprintf(config, camera+"/*.jpg", "2m"))
	n.start()
	n.awaitSchedule("it goes on after the crash", func(s scheduled) bool { return s.LastError == "" && s.Failures >= 3 })
	last := n.ok("run", "-d", "--every", "1h", file)
	n.awaitState(last, "succeeded")
	equal(t, "what the successful runs saw", n.ok("logs", last), "dry wet")
	equal(t, "checkpoints", len(decode[[]struct{}](n, "checkpoints", last)), 0)
	equal(t, "the interval", n.awaitSchedule("it is listed", func(scheduled) bool { return true }).Every, "1h")

	folders, _ := filepath.Glob(n.home + "/tasks/[0-9a-f]*")
	if kept := len(decode[[]task](n, "ps", "--all")); kept > 3 || kept != len(folders) { // one more, if the last had to wait for two
		t.Errorf("%d runs and %d folders are kept", kept, len(folders))
	}
	contains(t, strings.Join(n.audited("schedule", "failed"), "\n"), "no file matches", "half-written", "larger than 1KiB")
	contains(t, n.ok("audit", "--json"), fmt.Sprintf(`"digest":"%x"`, sha256.Sum256([]byte("wet\n"))))
	n.fails(1, []string{"schedule", "rm", "wach"}, "did you mean watch?")
	n.ok("schedule", "rm", "watch")
	equal(t, "schedules", len(decode[[]scheduled](n, "schedule", "ls")), 0)
}

func TestARunHoldsUpTheNextUnlessThatCanSupersedeIt(t *testing.T) {
	t.Parallel()
	n := newNode(t, "approvals: {hold: 0}")
	slow := n.ok(sh("sleep 1000", "-d", "--name", "valve", "--every", "1s")...)
	s := n.awaitSchedule("turns are skipped", func(s scheduled) bool { return s.Skips >= 2 && strings.Contains(s.LastSkip, "raise every") })
	equal(t, "runs", s.Runs, 1)
	contains(t, n.ok("schedule", "ls"), "run "+slow+" is still going")

	first := n.ok("run", "-d", n.file("valve.yaml", `
name: valve
every: 1s
grants: [{write: "http://valve.test/open", supersede: valve}]
steps: [run: curl -s -d $HUTCH_TASK http://valve.test/open]`))
	contains(t, n.task(first).Reason, "waits for task "+slow)
	n.ok("cancel", slow)
	n.awaitProposal(first, "withdrawn")
	n.ok("schedule", "rm", "valve")
	if !slices.ContainsFunc(n.audited("schedule", "skipped"), func(detail string) bool { return strings.Contains(detail, slow) }) {
		t.Error("no skip is audited")
	}
}

func TestStatePassesOnlyFromASuccessfulRun(t *testing.T) {
	t.Parallel()
	n := newNode(t, "sources: {clock: {command: echo tick}}")
	count := func(then string, flags ...string) []string {
		return sh("cat sources/clock >>/state/log; wc -l </state/log; "+then,
			append(flags, "--name", "count", "--state", "1MiB", "--source", "clock", "-u", "1000")...)
	}
	first, second := n.ok(count("", "-d")...), n.ok(count("", "-d")...)
	n.awaitState(second, "succeeded")
	equal(t, "two at once take turns", n.ok("logs", first)+n.ok("logs", second), "12")
	n.fails(7, count("exit 7"), "3")
	n.ok("rewind", first, "0")
	n.awaitState(first, "succeeded")
	contains(t, n.run("logs", first).stderr, "/state is not kept: task "+second)
	equal(t, "after a failure and an old run's rewind", n.ok(count("")...), "3")

	files, _ := filepath.Glob(n.home + "/states/*")
	if len(files) != 2 { // the latest, and the one before
		t.Fatalf("state files: %q", files)
	}
	writeFile(t, files[0], "damage")
	writeFile(t, files[1], "damage")
	equal(t, "after damage", n.ok(count("")...), "1")
	equal(t, "audited losses", len(n.audited("state", "lost")), 1)
	n.ok("prune", "--tasks")
	files, _ = filepath.Glob(n.home + "/states/*")
	equal(t, "state files after a prune", len(files), 0)
}
