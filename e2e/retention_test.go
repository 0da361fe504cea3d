package e2e

import (
	"strings"
	"testing"
	"time"
)

func TestANodePrunesOnlyTasksThatItsHubHolds(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := f.enrol(newNode(t, "retention: {tasks: 1}"), "pi-1")
	f.stop()
	var ids []string
	for range 3 {
		ids = append(ids, n.ok(sh("sleep 1000", "-d")...))
		n.ok("cancel", ids[len(ids)-1])
	}
	eventually(t, "a report has been lost", func() bool { return strings.Contains(n.link().Problem, "does not answer") })
	time.Sleep(2 * time.Second) // room for pruning that must not happen
	equal(t, "tasks while the hub is away", len(decode[[]task](n, "ps", "--all")), 3)

	f.start()
	eventually(t, "the old tasks are pruned", func() bool {
		n.setSecret("ANY", "value", "--host", "a.test") // acknowledgements are stored with the next commit
		return len(decode[[]task](n, "ps", "--all")) == 1
	})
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
