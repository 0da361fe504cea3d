package e2e

import (
	"slices"
	"strings"
	"testing"
)

func TestANodePrunesOnlyTasksThatItsHubHolds(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := f.enrol(newNode(t, ""), "pi-1")
	endedTask := func() string {
		id := n.ok(sh("sleep 1000", "-d")...)
		n.ok("cancel", id)
		return n.awaitState(id, "cancelled").ID
	}
	awaitPruning := func(what string, done func(kept []task) bool) {
		eventually(t, what, func() bool {
			n.setSecret("ANY", "value", "--host", "a.test") // acknowledgements are stored, and limits applied, with the next commit
			return done(decode[[]task](n, "ps", "--all"))
		})
	}
	held := endedTask()
	f.awaitSameLog(n, "pi-1")
	n.setSecret("ANY", "value", "--host", "a.test") // the hub acknowledges this record after all that it got of the task
	f.awaitSameLog(n, "pi-1")
	f.stop()
	ids := []string{endedTask(), endedTask(), endedTask()}
	eventually(t, "a report has been lost", func() bool { return strings.Contains(n.link().Problem, "does not answer") })

	// One commit prunes all that may go, so once the task that the hub holds is gone, the others have been spared.
	n.configure("retention: {tasks: 1}")
	awaitPruning("the task that the hub holds is pruned", func(kept []task) bool {
		return !slices.ContainsFunc(kept, func(found task) bool { return found.ID == held })
	})
	equal(t, "tasks while the hub is away", len(decode[[]task](n, "ps", "--all")), 3)

	f.start()
	awaitPruning("the old tasks are pruned", func(kept []task) bool { return len(kept) == 1 })
	for _, id := range ids[:2] {
		equal(t, "the task at the hub", f.task(id).State, "cancelled")
	}
}

func TestTheHubGetsEveryRunOfAScheduleThatRanOffline(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := f.enrol(newNode(t, "limits: {runs: 1}"), "pi-1")
	f.ok("fleet", "run", "--name", "tick", "--every", "1s", "--", "sh", "-c", "echo $HUTCH_TASK | tee /out/id")
	f.broker.Stop()
	before := n.awaitSchedule("it is installed", func(scheduled) bool { return true }).Runs
	first := n.awaitSchedule("it runs offline", func(s scheduled) bool { return s.Runs > before }).LastRun
	n.awaitSchedule("later runs follow", func(s scheduled) bool { return s.Runs > before+3 })
	n.ok("schedule", "rm", "tick")

	must(t, f.broker.Start())
	n.stop() // so that it connects at once
	n.start()
	f.awaitTask(first)
	f.ok("fleet", "wait", first, "--out", "results")
	equal(t, "its log", f.ok("fleet", "logs", first), first)
	equal(t, "its output", readFile(t, f.dir+"/results/id"), first+"\n")
}
