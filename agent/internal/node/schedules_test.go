package node

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm"
)

var ann, bob = Principal{UID: 1001, Name: "ann"}, Principal{UID: 1002, Name: "bob"}

// standstill is a node that is never run, so its tasks stay queued, as they do under a governor that holds them.
type standstill struct {
	*Node
	t *testing.T
}

func newStandstill(t *testing.T, settings string) standstill {
	dir := home.Dir(t.TempDir())
	if err := os.WriteFile(dir.Config(), []byte("users: {ann: [run], bob: [run]}\n"+settings), 0o600); err != nil {
		t.Fatal(err)
	}
	return openStandstill(t, dir)
}

// noVMs is a driver that has no templates, and is never asked for a VM.
type noVMs struct{ vm.Driver }

func (noVMs) Prune(func(string, time.Time) bool) (int64, error) { return 0, nil }

func openStandstill(t *testing.T, dir home.Dir) standstill {
	t.Helper()
	n, err := Open(dir, config.NewFile(dir.Config()), noVMs{}, "../../../lib/hutch/"+runtime.GOARCH+"/images")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return standstill{n, t}
}

func hourly(name string) api.Submission {
	return api.Submission{Spec: task.Spec{Name: name, Every: units.Duration(time.Hour), Steps: []task.Step{{Run: task.Command{Script: "true"}}}}}
}

func (n standstill) addWatch() string {
	n.t.Helper()
	first, err := n.Submit(n.t.Context(), ann, hourly("watch"), strings.NewReader("inputs"))
	if err != nil {
		n.t.Fatal(err)
	}
	return first.ID
}

func (n standstill) only() api.Schedule {
	n.t.Helper()
	all, err := n.Schedules(func(uint32) bool { return true })
	if inputs, _ := filepath.Glob(n.home.Path(schedulesDir, "*")); err != nil || len(all) != 1 || len(inputs) != 1 {
		n.t.Fatalf("schedules %+v with inputs %q: %v", all, inputs, err)
	}
	return all[0]
}

func (n standstill) records(text string) (count int) {
	seal, _ := n.DB.Seal()
	_ = n.DB.Each(0, seal.Size, func(record []byte) error {
		count += strings.Count(string(record), text)
		return nil
	})
	return count
}

func TestWhatCannotBeScheduledIsRefused(t *testing.T) {
	n := newStandstill(t, "limits: {schedules: 1, state: 1MiB}\nsources: {camera: {file: a.jpg}}")
	n.addWatch()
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
		s := hourly("watch")
		change(&s)
		if _, err := n.Submit(t.Context(), bob, s, strings.NewReader("inputs")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := n.RemoveSchedule(bob, "watch", nil); !errors.Is(err, ErrConflict) {
		t.Errorf("another's removal: %v", err)
	}
	if s := n.only(); s.Owner != "ann" || s.Runs != 1 {
		t.Errorf("the schedule changed: %+v", s)
	}
}

func TestADispatchedScheduleCommitsWithItsMessage(t *testing.T) {
	n := newStandstill(t, "")
	first, seen := n.addWatch(), errors.New("seen before")
	dispatch := func(verdict error) error {
		_, err := n.Dispatch(t.Context(), ann, "abc", hourly("watch"), strings.NewReader("new"), func(*audit.Tx) error { return verdict })
		return err
	}
	if err := dispatch(seen); !errors.Is(err, seen) || n.only().LastRun != first || n.only().LastState != api.Queued {
		t.Errorf("a refused dispatch left %+v: %v", n.only(), err)
	}
	if err := dispatch(nil); err != nil || n.only().LastRun != "abc" {
		t.Errorf("a dispatch left %+v: %v", n.only(), err)
	}
	if j, _ := n.job(first); j.State != api.Cancelled {
		t.Errorf("the outdated run is %s", j.State)
	}
}

func TestAHeldRunCostsOneRecordForAllTheTurnsItSkips(t *testing.T) {
	n := newStandstill(t, "")
	first := n.addWatch()
	n.note(n.live[first], func(r *record) { r.Reason = "waits for the battery" })
	for range 96 {
		n.takeTurn(t.Context(), "watch")
	}
	if s := n.only(); s.Runs != 1 || s.Skips != 96 || !strings.Contains(s.LastSkip, "waits for the battery") || n.records(`"skipped"`) != 1 {
		t.Errorf("%+v, with %d records", s, n.records(`"skipped"`))
	}
}

func TestATurnWritesNothingUntilItsRunStartsOrWaits(t *testing.T) {
	n := newStandstill(t, "limits: {runs: 1}")
	first := n.addWatch()
	n.cancelAll(ann, []string{first})
	before := n.records(`"seq"`)
	n.takeTurn(t.Context(), "watch")
	if n.records(`"seq"`) != before {
		t.Error("queuing a run made a commit")
	}
	for n.storeWaiting() {
		time.Sleep(admitPatience / 4)
	}
	next := n.only().LastRun
	if found, owner, err := n.Find(next, func(uint32) bool { return true }); err != nil || next == first || owner != ann.UID || found.Schedule != "watch" {
		t.Errorf("the waiting run is %+v of %d: %v", found, owner, err)
	}
	if _, err := n.job(first); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("the old run is not pruned: %v", err)
	}
	if inputs, err := os.ReadFile(n.dir(next, inputsFile)); string(inputs) != "inputs" {
		t.Errorf("its inputs are %q: %v", inputs, err)
	}
}

func TestNoTwoPrincipalsShareAState(t *testing.T) {
	keys := map[string]bool{}
	for _, by := range []Principal{ann, bob, {UID: math.MaxUint32, Name: "fleet:a"}, {UID: math.MaxUint32, Name: "fleet:a/b"}} {
		for _, name := range []string{"b/c", "c"} {
			keys[(&record{OwnerUID: by.UID, Task: api.Task{Owner: by.Name, Name: name}}).stateKey()] = true
		}
	}
	if len(keys) != 8 {
		t.Errorf("keys: %v", keys)
	}
}

func TestAScheduleHasOnlyTheRightsThatItsInstallerHasNow(t *testing.T) {
	n := newStandstill(t, "")
	configure := func(roles string) { n.must(os.WriteFile(n.home.Config(), []byte("users: {ann: ["+roles+"]}"), 0o600)) }
	configure("run, admin")
	first, err := n.Submit(t.Context(), Principal{UID: ann.UID, Name: ann.Name, Admin: true}, hourly("watch"), strings.NewReader("inputs"))
	n.must(err)
	n.finish(first.ID)
	for roles, trusted := range map[string]bool{"run, admin": true, "run": false} {
		configure(roles)
		if r, _, _, err := n.nextRun(t.Context(), "watch"); err != nil || r.Trusted != trusted {
			t.Errorf("with %s: %+v, %v", roles, r, err)
		}
	}
	configure("approve")
	n.takeTurn(t.Context(), "watch")
	if s := n.only(); len(n.live) > 0 || !strings.Contains(s.LastSkip, "ann, who installed it, no longer has the role run") {
		t.Errorf("without the role: %+v", s)
	}
}

func TestARevokedOperatorsScheduleStaysStopped(t *testing.T) {
	n := newStandstill(t, "")
	_, err := n.Submit(t.Context(), Principal{UID: FleetUID, Name: "fleet:ada"}, hourly("watch"), strings.NewReader("inputs"))
	n.must(err)
	for i, turn := range []struct{ may, known, runs bool }{{false, false, true}, {false, true, false}, {false, false, false}, {true, true, true}} {
		n.SetDispatchers(func(principal string) (bool, bool) { return turn.may && principal == "fleet:ada", turn.known })
		if _, _, _, err := n.nextRun(t.Context(), "watch"); (err == nil) != turn.runs {
			t.Errorf("turn %d: %v", i, err)
		}
	}
}

func TestTheSchedulerDecodesNoProposal(t *testing.T) {
	n := newStandstill(t, "")
	n.queue("parked", 0)
	e := n.propose("parked", "order")
	n.live["parked"].WaitingFor = []string{e.ID}
	n.must(n.DB.Commit(func(tx *audit.Tx) error { return store.Proposals.Put(tx.Tx, e.ID, "not a proposal") }))
	if waiting := n.admit(t.Context(), nil, &openProposals{book: n.Proposals}); waiting {
		t.Error("it could not tell what the task waits for")
	}
}

func TestARewindCommitsWithItsCommand(t *testing.T) {
	n := newStandstill(t, "")
	n.finish("ended")
	seen := errors.New("seen before")
	_, err := n.Rewind(ann, "ended", api.Restore{Checkpoint: "0"}, func(*audit.Tx, []api.EarlierWrite) error { return seen })
	if found, _, _ := n.Find("ended", everyone); !errors.Is(err, seen) || !found.State.Ended() {
		t.Errorf("the task is %s: %v", found.State, err)
	}
}
