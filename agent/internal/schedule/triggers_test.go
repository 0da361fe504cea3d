package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/task"
)

func install(n nodetest.Node, keys string) (api.Task, error) {
	spec, err := task.Parse("task.yaml", []byte("name: watch\nsteps: [run: 'true']\n"+keys))
	n.Must(err)
	return n.Queue.Submit(n.T.Context(), nodetest.Ann, api.Submission{Spec: *spec}, strings.NewReader("inputs"))
}

func TestACronTimeRunsOnceAcrossRestarts(t *testing.T) {
	n := nodetest.New(t, "")
	six := time.Date(2026, 6, 1, 4, 0, 0, 0, time.UTC)
	n.Schedules.SetDate(six.Add(-time.Hour), true)
	first, err := install(n, "at: 0 6 * * *\ntimezone: Europe/Berlin")
	n.Must(err)
	if s := n.Only(); first.ID != "" || first.Schedule != "watch" || s.Runs != 0 || time.Duration(s.NextIn) != time.Hour || s.Problem != "" {
		t.Fatalf("the installation gave %+v and %+v", first, s)
	}
	passAfterRestart := func(now time.Time) api.Schedule {
		n.Must(n.Close())
		n = nodetest.Open(t, n.Home)
		n.Schedules.PassAt(t.Context(), now, true)
		return n.Only()
	}
	run, _, err := n.Tasks.Find("watch", taskstore.Everyone)
	if err == nil {
		t.Fatalf("the installation started %+v", run)
	}
	id := passAfterRestart(six.Add(time.Minute)).LastRun
	if run, _, err = n.Tasks.Find(id, taskstore.Everyone); err != nil || run.Trigger != "at 2026-06-01T06:00:00+02:00" {
		t.Fatalf("the run is %+v: %v", run, err)
	}
	n.Finish(id)
	if s := passAfterRestart(six.Add(2 * time.Minute)); s.Runs != 1 || s.Skips != 0 {
		t.Errorf("a restart left %+v", s)
	}
	passAfterRestart(six.Add(75 * time.Hour))
	if s := passAfterRestart(six.Add(76 * time.Hour)); s.Runs != 1 || s.Skips != 1 || !strings.Contains(s.LastSkip, "2026-06-02T06:00:00+02:00 was missed") {
		t.Errorf("three days without power left %+v", s)
	}
}

func TestAnUntrustedClockIsAProblemOnlyForCronTimes(t *testing.T) {
	n := nodetest.New(t, "")
	n.AddWatch()
	n.Schedules.PassAt(t.Context(), time.Unix(60, 0), false)
	if n.Problem("clock") {
		t.Error("an interval needs no date")
	}
	_, err := install(n, "at: '@daily'")
	n.Must(err)
	n.Schedules.PassAt(t.Context(), time.Unix(60, 0), false)
	if s := n.Only(); !n.Problem("lost the date") || !strings.Contains(s.Problem, "lost the date") || s.Timezone == "" || n.Records(`"impaired"`) != 1 {
		t.Errorf("without a date: %+v, with the problems %q", s, n.Health.Problems())
	}
	n.Schedules.PassAt(t.Context(), time.Now(), true)
	if n.Problem("clock") || n.Only().Problem != "" {
		t.Errorf("with a date: %+v", n.Only())
	}
}

func TestWhatCannotStartATaskIsRefused(t *testing.T) {
	n := nodetest.New(t, "policy: [source: camera, source: probe]\nsources: {camera: {file: a.jpg}, door: {file: door}, probe: {command: date}}")
	for keys, want := range map[string]string{"on: Camera": "did you mean camera?", "on: probe": "use every:", "on: [camera, door]": "policy"} {
		if _, err := install(n, keys); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
	if n.Schedules.Count() != 0 {
		t.Error("a refused schedule is kept")
	}
}
