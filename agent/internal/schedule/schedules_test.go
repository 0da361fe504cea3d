package schedule_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/schedule"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/units"
)

func TestWhatCannotBeScheduledIsRefused(t *testing.T) {
	n := nodetest.New(t, "limits: {schedules: 1, state: 1MiB}\nsources: {camera: {file: a.jpg}}")
	n.AddWatch()
	for want, change := range map[string]func(*api.Submission){
		"is ann's":             func(*api.Submission) {},
		"limits.schedules":     func(s *api.Submission) { s.Spec.Name = "other" },
		"add name:":            func(s *api.Submission) { s.Spec.Name = "" },
		"from 1s":              func(s *api.Submission) { s.Spec.Every = 1 },
		"limits.state":         func(s *api.Submission) { s.Spec.State = 2 * units.MiB },
		"leave out -i":         func(s *api.Submission) { s.Stdin = true },
		"did you mean camera?": func(s *api.Submission) { s.Spec.Grants = []grant.Rule{{Source: "Camera"}} },
		"has no model ocr":     func(s *api.Submission) { s.Spec.Grants = []grant.Rule{{Infer: "ocr"}} },
		"is only lent": func(s *api.Submission) {
			s.Secrets = []api.Secret{{Name: "KEY", Value: "long-enough-value", Hosts: []api.Binding{{Host: "a.test"}}}}
		},
	} {
		s := nodetest.Hourly("watch")
		change(&s)
		if _, err := n.Queue.Submit(t.Context(), nodetest.Bob, s, strings.NewReader("inputs")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := n.Schedules.Remove(nodetest.Bob, "watch", nil); !errors.Is(err, errkind.ErrConflict) {
		t.Errorf("another's removal: %v", err)
	}
	if s := n.Only(); s.Owner != "ann" || s.Runs != 1 {
		t.Errorf("the schedule changed: %+v", s)
	}
}

func TestADispatchedScheduleCommitsWithItsMessage(t *testing.T) {
	n := nodetest.New(t, "")
	first, seen := n.AddWatch(), errors.New("seen before")
	dispatch := func(verdict error) error {
		origin := queue.Origin{Adjust: func(r *taskstore.Record) { r.ID = "abc" }, Along: func(*audit.Tx) error { return verdict }}
		_, err := n.Queue.SubmitFor(t.Context(), nodetest.Ann, nodetest.Hourly("watch"), strings.NewReader("new"), origin)
		return err
	}
	if err := dispatch(seen); !errors.Is(err, seen) || n.Only().LastRun != first || n.Only().LastState != api.Queued {
		t.Errorf("a refused dispatch left %+v: %v", n.Only(), err)
	}
	if err := dispatch(nil); err != nil || n.Only().LastRun != "abc" {
		t.Errorf("a dispatch left %+v: %v", n.Only(), err)
	}
	if j, _ := n.Tasks.Get(first); j.Snapshot().State != api.Cancelled {
		t.Errorf("the outdated run is %s", j.Snapshot().State)
	}
}

func TestAHeldRunCostsOneRecordForAllTheTurnsItSkips(t *testing.T) {
	n := nodetest.New(t, "")
	first := n.AddWatch()
	n.Tasks.Live(first).Note(func(r *taskstore.Record) { r.Reason = "waits for the battery" })
	for range 96 {
		n.Schedules.TakeTurn(t.Context(), "watch")
	}
	if s := n.Only(); s.Runs != 1 || s.Skips != 96 || !strings.Contains(s.LastSkip, "waits for the battery") || n.Records(`"skipped"`) != 1 {
		t.Errorf("%+v, with %d records", s, n.Records(`"skipped"`))
	}
}

func TestATurnWritesNothingUntilItsRunStartsOrWaits(t *testing.T) {
	n := nodetest.New(t, "limits: {runs: 1}")
	first := n.AddWatch()
	_, err := n.Queue.Cancel(nodetest.Ann, first)
	n.Must(err)
	before := n.Records(`"seq"`)
	n.Schedules.TakeTurn(t.Context(), "watch")
	if n.Records(`"seq"`) != before {
		t.Error("queuing a run made a commit")
	}
	for n.Schedules.StoreWaiting() {
		time.Sleep(schedule.StoreDelay / 4)
	}
	next := n.Only().LastRun
	found, owner, err := n.Tasks.Find(next, taskstore.Everyone)
	if err != nil || next == first || owner != nodetest.Ann.UID || found.Schedule != "watch" {
		t.Errorf("the waiting run is %+v of %d: %v", found, owner, err)
	}
	if _, err := n.Tasks.Get(first); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the old run is not pruned: %v", err)
	}
	if inputs, err := os.ReadFile(n.Tasks.Dir(next, taskstore.InputsFile)); string(inputs) != "inputs" {
		t.Errorf("its inputs are %q: %v", inputs, err)
	}
}

func TestAScheduleHasOnlyTheRightsThatItsInstallerHasNow(t *testing.T) {
	n := nodetest.New(t, "")
	configure := func(roles string) { n.Must(os.WriteFile(n.Home.Config(), []byte("users: {ann: ["+roles+"]}"), 0o600)) }
	configure("run, admin")
	admin := nodetest.Ann
	admin.Admin = true
	first, err := n.Queue.Submit(t.Context(), admin, nodetest.Hourly("watch"), strings.NewReader("inputs"))
	n.Must(err)
	n.Finish(first.ID)
	for roles, trusted := range map[string]bool{"run, admin": true, "run": false} {
		configure(roles)
		if r, _, _, err := n.Schedules.NextRun(t.Context(), "watch"); err != nil || r.Trusted != trusted {
			t.Errorf("with %s: %+v, %v", roles, r, err)
		}
	}
	configure("approve")
	n.Schedules.TakeTurn(t.Context(), "watch")
	if s := n.Only(); n.Tasks.Count(taskstore.All) > 0 || !strings.Contains(s.LastSkip, "ann, who installed it, no longer has the role run") {
		t.Errorf("without the role: %+v", s)
	}
}

func TestARevokedOperatorsScheduleStaysStopped(t *testing.T) {
	n := nodetest.New(t, "")
	operator := taskstore.Principal{UID: taskstore.FleetUID, Name: "fleet:ada"}
	_, err := n.Queue.Submit(t.Context(), operator, nodetest.Hourly("watch"), strings.NewReader("inputs"))
	n.Must(err)
	for i, turn := range []struct{ may, known, runs bool }{{false, false, true}, {false, true, false}, {false, false, false}, {true, true, true}} {
		n.Schedules.SetDispatchers(func(principal string) (bool, bool) { return turn.may && principal == "fleet:ada", turn.known })
		if _, _, _, err := n.Schedules.NextRun(t.Context(), "watch"); (err == nil) != turn.runs {
			t.Errorf("turn %d: %v", i, err)
		}
	}
}

func TestAScheduleKeepsTheRunsThatItsHubLacks(t *testing.T) {
	n := nodetest.New(t, "limits: {runs: 2}")
	n.Must(os.WriteFile(n.Home.Path("fleet.json"), nil, 0o600))
	runs := []string{n.AddWatch()}
	for range 5 {
		n.Finish(runs[len(runs)-1])
		n.Schedules.TakeTurn(t.Context(), "watch")
		n.Tasks.EachLive(func(r *taskstore.Record) { runs = append(runs, r.ID) })
	}
	if !n.Has(runs[0]) || len(runs) != 6 {
		t.Errorf("the first of %d runs is gone", len(runs))
	}
}

func TestAfterARestoreOnlyWhatIsStartedAnewWritesUnasked(t *testing.T) {
	n := nodetest.New(t, "")
	first := n.AddWatch()
	n.Must(n.Close())
	epoch, err := node.NewEpoch(n.Home, time.Now())
	n.Must(err)
	if epoch != (node.Epoch{Tasks: 1, Schedules: 1}) {
		t.Errorf("the restore changed %+v", epoch)
	}
	n = nodetest.Open(t, n.Home)

	needsAPerson := func(what, id string, want bool) {
		t.Helper()
		task, err := n.Queue.Proposer(id)
		n.Must(err)
		if task.Restored != want {
			t.Errorf("%s needs a person: %t", what, task.Restored)
		}
	}
	nextRun := func() string {
		n.Schedules.TakeTurn(t.Context(), "watch")
		for n.Schedules.StoreWaiting() {
			time.Sleep(schedule.StoreDelay / 4)
		}
		return n.Only().LastRun
	}
	fork, err := n.Queue.Fork(nodetest.Ann, first, api.Restore{Checkpoint: "0"})
	n.Must(err)
	needsAPerson("a fork", fork.Task.ID, true)
	needsAPerson("the schedule's next run", nextRun(), true)
	again := n.AddWatch()
	needsAPerson("a new task", again, false)
	n.Finish(again)
	needsAPerson("a run of the schedule that was installed again", nextRun(), false)
}

func TestASchedulesStateIsNeverBehindItsCounts(t *testing.T) {
	n := nodetest.New(t, "")
	run := n.Tasks.Live(n.AddWatch())
	n.Must(run.UpdateWith(audit.Record{Kind: audit.Task}, func(r *taskstore.Record) { r.State, r.ExitCode = api.Failed, new(1) }, n.Schedules.CountEnd))
	run.Adjust(func(r *taskstore.Record) { r.State = api.Running }) // as it is for a moment after that commit
	if shown, _ := n.Schedules.Get("watch"); shown.Failures != 1 || shown.LastState != api.Failed {
		t.Errorf("it has %d failures, and its run is %s", shown.Failures, shown.LastState)
	}
}
