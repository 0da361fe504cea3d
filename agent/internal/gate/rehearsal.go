package gate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
)

// rehearsal is a step with plan: true. Its writes go out only as dry runs, until they are proposed together.
type rehearsal struct {
	draft plan.Draft // guarded by the Session's mu, and changed only with the turn

	// turn is held to rehearse one request or to propose the plan, and never while a person is waited for.
	turn      chan struct{}
	rehearser *preview.Rehearser
	polls     map[[sha256.Size]byte]int // by the hash of their URL, since the latest write
}

// Rehearse makes the session's writes a plan, from a new draft or from a checkpoint's.
func (s *Session) Rehearse(draft plan.Draft) {
	r := &rehearsal{draft: draft, turn: make(chan struct{}, 1), rehearser: draft.Rehearser(), polls: map[[sha256.Size]byte]int{}}
	s.update(func() { s.rehearsal = r })
}

// Rehearsing reports whether the VM is running a step whose writes are not all done.
func (s *Session) Rehearsing() bool {
	r, _ := s.currentRehearsal()
	return r != nil
}

// currentRehearsal returns nil outside a rehearsal.
func (s *Session) currentRehearsal() (*rehearsal, plan.Draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rehearsal == nil || s.rehearsal.draft.Over() {
		return nil, plan.Draft{}
	}
	return s.rehearsal, s.rehearsal.draft
}

// Snapshot returns the ledger and the latest rehearsal's draft. To fit a checkpoint, they must be taken while the VM is paused.
func (s *Session) Snapshot() (Ledger, plan.Draft) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rehearsal == nil {
		return s.ledger.clone(), plan.Draft{}
	}
	return s.ledger.clone(), s.rehearsal.draft
}

// turn is the right to change a rehearsal.
type turn struct {
	*call
	*rehearsal
	release func()
}

// takeTurn waits until no plan is being decided or sent. It returns nil outside a rehearsal.
func (c *call) takeTurn() (*turn, error) {
	var decided *approval.Entry
	for {
		r, _ := c.currentRehearsal()
		if r == nil {
			return nil, nil
		}
		select {
		case r.turn <- struct{}{}:
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		}
		t := &turn{c, r, sync.OnceFunc(func() { <-r.turn })}
		if decided != nil && decided.ID == r.draft.Proposal {
			t.conclude(decided)
		}
		waitFor := r.draft.Proposal
		if waitFor == "" && !r.draft.Over() {
			return t, nil
		}
		t.release()
		if waitFor == "" {
			continue
		}
		var err error
		if decided, err = c.await(waitFor); err != nil {
			return nil, err
		}
	}
}

func (t *turn) setDraft(draft plan.Draft) {
	clear(t.polls)
	t.update(func() { t.rehearsal.draft = draft })
}

func (t *turn) currentDraft() plan.Draft { return t.rehearsal.draft }

// conclude notes the outcome of the plan. If all its writes are done, the next write starts another.
func (t *turn) conclude(e *approval.Entry) {
	draft := t.currentDraft()
	if e.State != api.Unknown {
		t.markAnswered(e)
	}
	if e.PlanDone() {
		draft.Writes, draft.Proposal, draft.Inherited = nil, "", false
		draft.Done += e.NextWrite()
	} else {
		draft = draft.Failed(t.whyNotDone(e))
	}
	t.rehearser = draft.Rehearser()
	t.setDraft(draft)
}

func (c *call) whyNotDone(e *approval.Entry) string {
	if e.State.Abandoned() {
		return fmt.Sprintf("plan %s was not sent, so nothing of it was done: %s", e.ID, e.Reason)
	}
	why := fmt.Sprintf("plan %s is not done: %s", e.ID, e.Reason)
	if e.Reply == nil || strings.Contains(e.Plan[e.NextWrite()-1].URL, "/secrets") { // the server may quote a Secret
		return why
	}
	reply, err := c.gate.Proposals.Reply(c.ctx, e)
	if err != nil {
		return why
	}
	defer reply.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(reply.Body, 400))
	return strings.TrimSuffix(why+": "+text.Line(strings.TrimSpace(string(start))), ": ")
}

// FinishRehearsal proposes the writes of a step that has succeeded, and waits until they are done. It returns the
// reason why the step fails, or "". If the step has failed by itself, nothing is proposed. An error is the context's.
func (s *Session) FinishRehearsal(ctx context.Context, succeeded bool, say func(format string, args ...any)) (failure string, err error) {
	s.update(func() { s.streams++ }) // as a stream, its wait lets the VM be parked
	defer s.update(func() { s.streams-- })
	c := &call{Session: s, ctx: ctx, task: s.host.Task()}
	const stepFailed = "the step failed, so its writes were not proposed"
	if _, draft := s.currentRehearsal(); !succeeded && draft.Proposal != "" {
		_ = s.gate.Proposals.WithdrawUndecided(draft.Proposal, "its step failed") // or else it is waited for
	}
	for {
		t, err := c.takeTurn()
		if t == nil {
			return "", err
		}
		draft := t.currentDraft()
		draft.Final = true
		switch {
		case draft.Failure != "":
			t.release()
			return draft.Failure, nil
		case !succeeded:
			t.setDraft(draft.Failed(stepFailed))
		case draft.Idle():
			if len(draft.Writes) > 0 {
				say("none of the step's %d writes changes anything, so nobody is asked and nothing is sent", len(draft.Writes))
			}
			draft.Writes = nil
			t.setDraft(draft)
		default:
			t.setDraft(draft)
			if e := t.closePlan(nil); e != nil && !e.Ready() {
				say("the rehearsal is over, and its writes wait as proposal %s", e.ID)
			}
		}
		t.release()
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
	}
}
