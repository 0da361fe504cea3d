package approval

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
)

func (f *fixture) proposePlan(writes int) *Entry {
	f.t.Helper()
	e := &Entry{Proposal: api.Proposal{Task: "task", Method: api.MethodPlan, URL: "plan:step"}}
	var requests []plan.Request
	for i := range writes {
		head := plan.Head{Method: "POST", URL: fmt.Sprint("https://shop.test/", i+1)}
		head.Digest = api.WriteDigest(head.Method, head.URL, nil, "", sha256.New().Sum(nil))
		requests, e.Plan = append(requests, plan.Write{Head: head}.Request()), append(e.Plan, api.PlannedWrite{Method: head.Method, URL: head.URL})
	}
	var body bytes.Buffer
	must(f.t, plan.Encode(&body, requests))
	sum := sha256.Sum256(body.Bytes())
	e.BodySize, e.Digest = int64(body.Len()), api.WriteDigest(e.Method, e.URL, nil, "", sum[:])
	file, err := f.Spool()
	must(f.t, err)
	_, err = body.WriteTo(file)
	must(f.t, err)
	e, err = f.Add(e, file, day, Limits{Task: 3, Node: 3})
	must(f.t, err)
	return e
}

func states(e *Entry) (all string) {
	for _, w := range e.Plan {
		all += fmt.Sprint(cmp.Or(w.State, "-"), " ")
	}
	return strings.TrimSpace(all)
}

// stallAfter runs a plan of three until it cannot connect for a write.
func (f *fixture) stallAfter(done int32) *Entry {
	c := &fakeSender{}
	c.prepare = func() error {
		if c.sent.Load() == done {
			return errors.New("no route")
		}
		return nil
	}
	stop := f.run(c)
	defer stop()
	return f.await(f.proposePlan(3), func(e *Entry) bool { return e.Reason != "" })
}

func TestAPlanGoesOnAfterARestartBetweenTwoWrites(t *testing.T) {
	for done := range int32(3) {
		f := newFixture(t, today)
		e := f.stallAfter(done)
		f.restart(today)
		c := &fakeSender{}
		f.run(c)
		equal(t, "all are done", f.await(e, is(api.Sent)).PlanDone(), true)
		equal(t, "writes after the restart", c.sent.Load(), 3-done)
	}
}

func TestAPlanStopsAtAWriteThatACrashLeavesUnknown(t *testing.T) {
	for verdict, want := range map[api.Verdict]string{api.WasSent: "sent sent -", api.WasNotSent: "sent - -"} {
		f := newFixture(t, today)
		e := f.stallAfter(1)
		must(t, f.Claim(e))
		equal(t, "a second claim fails", Overtaken(f.Claim(e)), true)
		f.restart(today)
		c := &fakeSender{}
		stop := f.run(c)
		e = f.want(e, api.Unknown)
		equal(t, "writes", states(e), "sent unknown -")
		equal(t, e.Reason, strings.HasPrefix(e.Reason, "it stopped at write 2 of 3, with write 1 done"), true)
		f.decide(e, verdict, "ada")
		stop()
		e = f.want(e, api.Sent)
		equal(t, "writes once it is settled", states(e), want)
		equal(t, "it is done", e.PlanDone(), false)
		equal(t, "writes after the crash", c.sent.Load(), 0)
	}
}

func TestAPlanThatHasStartedNeverLooksUnsent(t *testing.T) {
	for name, end := range map[string]func(*fixture, *Entry) error{
		"denied":    func(f *fixture, e *Entry) error { _, err := f.Decide(e.Decide(api.Deny, ""), "ada"); return err },
		"cancelled": func(f *fixture, e *Entry) error { return f.Withdraw(e.Task, "cancelled") },
		"revoked":   func(f *fixture, _ *Entry) error { return f.WithdrawAll("revoked") },
		"expired":   (*fixture).expire,
		"stale":     func(f *fixture, e *Entry) error { return f.Reconsider(e.ID, &Reconsider{State: api.Stale}) },
		"refused":   func(f *fixture, e *Entry) error { return f.Reconsider(e.ID, &Reconsider{State: api.Denied}) },
	} {
		f := newFixture(t, today)
		e := f.stallAfter(2)
		must(t, end(f, e))
		e = f.want(e, api.Sent)
		equal(t, name+": "+e.Reason, strings.HasPrefix(e.Reason, "it stopped at write 3 of 3, with writes 1 to 2 done"), true)
		equal(t, name+": it is done", e.PlanDone(), false)
	}
}

func TestAPlanFromABackupIsSettledAsAWhole(t *testing.T) {
	for _, c := range []struct {
		done    int32
		verdict api.Verdict
		state   api.ProposalState
		want    string
	}{
		{0, api.WasSent, api.Sent, "sent sent sent"},
		{1, api.WasSent, api.Sent, "sent sent sent"},
		{0, api.WasNotSent, api.Withdrawn, "- - -"},
		{1, api.WasNotSent, api.Sent, "sent - -"},
	} {
		f := newFixture(t, today)
		e := f.stallAfter(c.done)
		_, err := f.MarkAllUnknown("in the backup")
		must(t, err)
		f.decide(f.want(e, api.Unknown), c.verdict, "ada")
		e = f.want(e, c.state)
		equal(t, "writes", states(e), c.want)
		equal(t, e.Reason+": it is done", e.PlanDone(), c.verdict == api.WasSent)
	}
}

func TestAHalfSentPlanThatAsksAgainWentOut(t *testing.T) {
	e := Entry{Proposal: api.Proposal{State: api.Pending, Plan: make([]api.PlannedWrite, 2)}}
	if e.WentOut() {
		t.Error("a plan of which nothing was sent went out")
	}
	e.Plan[0].State = api.Sent
	if !e.WentOut() {
		t.Error("a plan whose first write was sent did not go out")
	}
}
