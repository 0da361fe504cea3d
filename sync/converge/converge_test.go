package converge_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/converge"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// board is a link and a node in memory. Each step's body is the value that it gives its claim.
type board struct {
	t        *testing.T
	db       *audit.DB
	now      time.Time
	c        *converge.Converger
	target   desired.Target
	others   []desired.Target
	has      map[desired.Claim]string
	pending  map[string]desired.Part
	answers  map[string]report.Answer
	schedule *api.Schedule
	refuses  string   // the bodies of the steps that fail
	done     []string // the bodies of all steps that were carried out, or refused
}

func newBoard(t *testing.T) *board {
	dir := t.TempDir()
	file, err := store.Open(dir + "/hutch.db")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	file.NoSync = true
	b := &board{t: t, now: time.Now(), has: map[desired.Claim]string{}, pending: map[string]desired.Part{}, answers: map[string]report.Answer{}}
	if b.db, err = audit.Open(file, dir, "pi"); err != nil {
		t.Fatal(err)
	}
	b.restart()
	return b
}

func (b *board) restart() {
	var err error
	if b.c, err = converge.Open(b.db, b, b); err != nil {
		b.t.Fatal(err)
	}
	b.c.SetClock(func() time.Time { return b.now })
}

func (b *board) Targets() ([]desired.Target, bool) {
	return append(slices.Clone(b.others), b.target), true
}
func (b *board) Changed() <-chan struct{}                    { return nil }
func (b *board) CanOpen(string) bool                         { return true }
func (b *board) Restate()                                    {}
func (b *board) Observe(claim desired.Claim) (string, error) { return b.has[claim], nil }
func (b *board) Export(string) (string, error)               { return "", nil }

func (b *board) Schedule(string) (api.Schedule, error) {
	if b.schedule == nil {
		return api.Schedule{}, store.ErrNotFound
	}
	return *b.schedule, nil
}

func (b *board) Answer(id string) report.Answer {
	return report.Answer{State: cmp.Or(b.answers[id].State, report.Waiting)}
}

func (b *board) Start(id, _ string, p desired.Part) (bool, error) {
	b.pending[id], b.answers[id] = p, report.Answer{State: report.Accepted}
	return p.Kind == message.KindPush, nil
}

func (b *board) Cancel(id string) {
	if _, waits := b.pending[id]; waits {
		delete(b.pending, id)
		b.answers[id] = report.Answer{State: report.Cancelled}
	}
}

// work carries out the pending commands, and reports whether there were any.
func (b *board) work() bool {
	defer clear(b.pending)
	for id, p := range b.pending {
		b.answers[id], b.done = report.Answer{State: report.Done}, append(b.done, string(p.Body))
		for _, claim := range p.Claims {
			switch {
			case p.Kind == message.KindRemove:
				delete(b.has, claim)
			case strings.Contains(b.refuses, string(p.Body)):
				b.answers[id] = report.Answer{State: report.Refused}
			default:
				b.has[claim] = string(p.Body)
			}
		}
	}
	return len(b.pending) > 0
}

func (b *board) settle() {
	for b.c.Pass(); b.work(); b.c.Pass() {
	}
}

// want takes words such as "config=1".
func (b *board) want(words string) {
	b.target = desired.Target{Name: "shop", Serial: b.target.Serial + 1, Version: b.target.Version + 1, Wanted: true}
	for word := range strings.FieldsSeq(words) {
		kind, _, _ := strings.Cut(word, "=")
		kinds := map[string]message.Kind{desired.Model: message.KindPush, desired.Image: message.KindPush, desired.Release: message.KindUpgrade}
		p := desired.Part{Name: kind, Claims: []desired.Claim{desired.NewClaim(kind, "x")}, Kind: kinds[kind], Body: []byte(`"` + word + `"`)}
		b.target.Steps = append(b.target.Steps, desired.Step{Part: p, Key: p.Digest()})
	}
}

func (b *board) holds() string {
	return strings.ReplaceAll(strings.Join(slices.Sorted(maps.Values(b.has)), " "), `"`, "")
}

func TestAnyMixOfChangesAndRestartsEndsAtTheLastVersion(t *testing.T) {
	for seed := range uint64(40) {
		b, random, wanted := newBoard(t), rand.New(rand.NewPCG(seed, 0)), ""
		b.want("")
		for range 40 {
			switch random.IntN(6) {
			case 0:
				var words []string
				for _, kind := range []string{desired.ConfigKey, desired.Schedule, desired.Secret} {
					if value := random.IntN(3); value > 0 {
						words = append(words, fmt.Sprint(kind, "=", value))
					}
				}
				wanted = strings.Join(words, " ")
				b.want(wanted)
			case 1:
				b.restart()
			case 2: // the power fails between the record of a command and the command
				for id := range b.pending {
					delete(b.answers, id)
				}
				clear(b.pending)
				b.restart()
			case 3:
				b.work()
			default:
				b.c.Pass()
			}
		}
		b.settle()
		if progress := b.c.Progress(); b.holds() != wanted || progress[0].State != report.Converged {
			t.Fatalf("seed %d: the board has %q, want %q; %+v", seed, b.holds(), wanted, progress)
		}
		before, _ := b.db.Seal()
		committed := b.db.Committed()
		b.restart()
		b.settle()
		select {
		case <-committed:
			t.Fatalf("seed %d: a node that has converged wrote again after record %d", seed, before.Size)
		default:
		}
	}
}

func TestAFailedVersionRemovesNothingThatWasThereBefore(t *testing.T) {
	b := newBoard(t)
	b.has["secret x"], b.refuses = "secret=own", `"schedule=1"`
	b.want("config=1 secret=1 schedule=1")
	if b.settle(); b.holds() != "secret=1" {
		t.Errorf("the board has %q", b.holds())
	}
}

func TestTheWayBackGoesOnPastAStepThatFails(t *testing.T) {
	b := newBoard(t)
	b.want("model=1 config=1 schedule=1")
	b.settle()
	b.refuses = `"model=1" "schedule=2"`
	b.want("model=2 config=2 schedule=2")
	if b.settle(); b.holds() != "config=1 model=2 schedule=1" || !strings.Contains(b.c.Progress()[0].Reason, "going back failed too: model") {
		t.Errorf("the board has %q; %+v", b.holds(), b.c.Progress())
	}
}

func TestTwoDeploymentsCanSwapWhatTheySet(t *testing.T) {
	b := newBoard(t)
	for _, words := range [][2]string{{"config=1", "secret=1"}, {"secret=2", "config=2"}} {
		b.want(words[0])
		b.others = []desired.Target{b.target}
		b.others[0].Name = "other"
		b.want(words[1])
		b.settle()
	}
	if b.holds() != "config=2 secret=2" {
		t.Errorf("the board has %q; %+v", b.holds(), b.c.Progress())
	}
}

func TestAFailingVersionCostsOnlySoMuch(t *testing.T) {
	for _, c := range []struct {
		next, refuses, holds string
		tries                int
	}{
		{"config=2 schedule=2", "schedule=2", "config=1 model=1 schedule=1", 11},
		{"model=2 schedule=2", "schedule=2", "config=1 model=1 schedule=1", 2},
		{"image=2 schedule=2", "schedule=2", "config=1 image=2 model=1 schedule=1", 11}, // under a new name, it is fetched once
		{"hutch=2 schedule=2", "hutch=2", "config=1 model=1 schedule=1", 1},
		{"hutch=2 schedule=2", "schedule=2", "config=1 hutch=2 model=1 schedule=1", 11},
	} {
		b := newBoard(t)
		b.want("config=1 model=1 schedule=1")
		b.settle()
		b.refuses = `"` + c.refuses + `"`
		b.want(c.next)
		b.settle()
		for range 10 {
			b.settle() // it is too soon for another try
			b.now = b.now.Add(25 * time.Hour)
			b.settle()
		}
		tries, p := strings.Count(strings.Join(b.done, ""), b.refuses), b.c.Progress()[0]
		if tries != c.tries || b.holds() != c.holds || p.State != report.Failed || p.Version != 1 {
			t.Errorf("%+v: after %d tries the board has %q; %+v", c, tries, b.holds(), p)
		}
	}
}

func TestASchedulesProblemHoldsARolloutAndStopsItOnlyIfItLasts(t *testing.T) {
	b := newBoard(t)
	b.schedule = &api.Schedule{}
	after := func(wait time.Duration, readiness api.Readiness, untried bool, reason string) {
		t.Helper()
		b.now, b.schedule.Readiness = b.now.Add(wait), readiness
		p := b.c.Progress()[0]
		if p.State != report.Converged || p.Untried != untried || !strings.Contains(p.Reason, reason) || reason == "" && p.Reason != "" {
			t.Fatalf("got %+v, want untried %t and the reason %q", p, untried, reason)
		}
	}
	b.want("schedule=1")
	b.settle()
	after(0, api.Starting, true, "")
	after(time.Second, api.Ready, false, "")
	after(time.Hour, api.Impaired, true, "") // the broker restarts
	after(time.Second, api.Ready, false, "")
	after(time.Hour, api.Impaired, true, "")
	after(time.Minute, api.Impaired, false, "schedule x has a problem")
	b.want("config=2 schedule=1") // a fix gets its own time to work
	b.settle()
	after(0, api.Impaired, true, "")
	after(time.Second, api.Ready, false, "")
}
