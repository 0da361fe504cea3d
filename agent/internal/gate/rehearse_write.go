package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
)

// rehearse answers a write with its dry run, or closes the plan with it. It returns nil outside a rehearsal.
func (c *call) rehearse(e *approval.Entry, body *io.SectionReader, async bool) *http.Response {
	r, draft := c.currentRehearsal()
	if r == nil {
		return nil
	}
	retried, err := c.retriedProposal(draft, e)
	if err != nil {
		return c.notProposed(err)
	}
	if retried != "" {
		return c.awaitProposed(retried, async)
	}
	t, refusal := c.takeTurnToWrite()
	if t == nil {
		return refusal
	}
	defer t.release()
	if closed := t.currentDraft().ClosedBy(e.Digest); closed != "" { // by an identical write, while this one waited for its turn
		t.release()
		return c.awaitProposed(closed, async)
	}
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, e.Secret)
	if err != nil {
		return c.fail(err)
	}
	if err := c.checkDenied(e); err != nil {
		return c.notProposed(err)
	}
	if refusal := c.checkRate(); refusal != nil {
		return refusal
	}
	d, err := c.gate.dryRun(c.ctx, t.rehearser, c.task, judged{e, body, a, c.verdict})
	if err != nil {
		return c.refuse(http.StatusBadGateway, fmt.Errorf("the write cannot be rehearsed: %w", err))
	}
	record := c.record(audit.Request)
	record.Digest, record.Detail = e.Digest, "rehearsed, and not sent"
	if d.Impossible != "" {
		record.Detail = "it closes a plan: " + d.Impossible
	}
	c.audit(record)
	if d.Impossible != "" {
		proposed := t.closePlan(&closer{e, body, d.Impossible})
		if proposed == nil {
			return t.refuseAfterFailure()
		}
		t.release()
		return c.awaitProposed(proposed.ID, async)
	}
	if d.Planned {
		if refusal := t.add(e, body, d); refusal != nil {
			return refusal
		}
	}
	return c.rehearsed(d.Answer)
}

// retriedProposal returns the proposal that holds this write already, if no client has had its outcome, or "".
// That is a plan which the write has closed, or the write's own proposal from before the step.
func (c *call) retriedProposal(draft plan.Draft, e *approval.Entry) (string, error) {
	if closed := draft.ClosedBy(e.Digest); closed != "" {
		return closed, nil
	}
	old, err := c.earlierProposal(e)
	if old == nil || old.Attempt != c.task.Attempt { // before a rewind, a later step may have made it
		return "", err
	}
	return old.ID, nil
}

func (c *call) takeTurnToWrite() (*turn, *http.Response) {
	t, err := c.takeTurn()
	if err != nil {
		return nil, c.explain(http.StatusServiceUnavailable, "interrupted", err.Error(), "")
	}
	if t != nil && t.currentDraft().Failure != "" {
		defer t.release()
		return nil, t.refuseAfterFailure()
	}
	return t, nil
}

func (t *turn) refuseAfterFailure() *http.Response {
	return t.refuse(http.StatusForbidden, errors.New("this step can write no more: "+t.currentDraft().Failure))
}

// add puts a write into the draft. One that does not fit fails the step, since a part of a plan must not be proposed.
func (t *turn) add(e *approval.Entry, body *io.SectionReader, d preview.DryRun) *http.Response {
	content, err := io.ReadAll(io.NewSectionReader(body, 0, body.Size()))
	if err != nil {
		return t.fail(err)
	}
	draft, err := t.currentDraft().With(plan.Write{Head: headOf(e), Body: content, Asked: t.id, DryRun: d})
	if err != nil {
		t.setDraft(draft.Failed("its plan is too large, so nobody was asked: " + err.Error()))
		return t.refuse(http.StatusRequestEntityTooLarge, err)
	}
	t.rehearser.Accept(d)
	t.setDraft(draft)
	return nil
}

func headOf(e *approval.Entry) plan.Head {
	return plan.Head{Method: e.Method, URL: e.URL, Header: e.Header, Secret: e.Secret, Opaque: e.Opaque, Size: e.BodySize, Digest: e.Digest}
}

// dryRun rehearses one write.
func (g *Gate) dryRun(ctx context.Context, rehearser *preview.Rehearser, t *Task, j judged) (preview.DryRun, error) {
	w, do := writeOf(j.entry, j.body), g.previewer(j.access, j.entry)
	isKubernetes := j.verdict.API == "kubernetes"
	// The client gets the answer with nobody asked. That to a POST or a declared PUT is about what the client has sent itself.
	showsLiveObject := w.Method != http.MethodPost && (isKubernetes || w.Method != http.MethodPut)
	switch {
	case j.access.request.Scheme == grant.Postgres:
		return preview.DryRun{Impossible: "a database shows no later read what was rolled back"}, nil
	case !isKubernetes && j.verdict.DryRun == nil:
		return preview.DryRun{Impossible: "this API has no dry run"}, nil
	case showsLiveObject && !t.mayRead(j.access):
		return preview.DryRun{Impossible: "its answer would show an object that the task may not read"}, nil
	case isKubernetes:
		return rehearser.Kubernetes(ctx, do, w)
	}
	return rehearser.Declared(ctx, do, w, j.verdict.DryRun.Query, j.verdict.DryRun.Header)
}

// mayRead reports whether the task may GET what a write is sent to, with the same secret.
func (t *Task) mayRead(write *access) bool {
	read := *write.request
	read.Method = http.MethodGet
	verdict := t.judge(write.cfg, &read)
	return verdict.Class == grant.Read && (write.credential == nil || verdict.Secret == write.credential.Name)
}

// rehearsed makes a reply of an answer. Like a large request, a large answer holds a token until its stream ends.
func (c *call) rehearsed(answer preview.Answer) *http.Response {
	if len(answer.Body) > smallBody {
		select {
		case c.largeAnswers <- struct{}{}:
			context.AfterFunc(c.ctx, func() { <-c.largeAnswers })
		case <-c.ctx.Done():
		}
	}
	header := answer.Header.Clone()
	header.Set(ownHeader, "rehearsed")
	return &http.Response{StatusCode: answer.Status, Header: header, Body: io.NopCloser(bytes.NewReader(answer.Body)), ContentLength: int64(len(answer.Body))}
}

// rehearsedBefore answers a restored VM that asks again about a write which is in the draft, or returns nil.
func (c *call) rehearsedBefore() *http.Response {
	_, draft := c.currentRehearsal()
	for _, w := range draft.Writes {
		if w.Asked == c.id && (w.URL == c.url || w.URL == c.request.SentURL()) {
			return c.rehearsed(w.DryRun.Answer)
		}
	}
	return nil
}

// awaitProposed answers a write with the outcome of the proposal that holds it.
func (c *call) awaitProposed(proposal string, async bool) *http.Response {
	if e := c.ownProposal(proposal); async && e != nil && !e.Ready() {
		return c.accepted(e)
	}
	c.noteAsked(c.id, proposal)
	return c.outcome(proposal)
}

// settleCloser makes the next identical write a new one, once the client of a plan's closing write has had the outcome.
func (c *call) settleCloser(proposal string) {
	if t, _ := c.takeTurn(); t != nil {
		defer t.release()
		t.setDraft(t.currentDraft().WithoutCloser(proposal))
	}
}

// closePlanBefore has the writes before a connection approved with it, and returns the votes that then hold for it.
func (c *call) closePlanBefore(connection *approval.Entry) (votes []string, _ *http.Response) {
	for {
		t, refusal := c.takeTurnToWrite()
		if t == nil {
			return nil, refusal
		}
		draft := t.currentDraft()
		closed := draft.ClosedBy(connection.Digest)
		if len(draft.Writes) > 0 && closed == "" {
			t.closePlan(&closer{connection, io.NewSectionReader(nil, 0, 0), "it is a connection"})
			t.release()
			continue
		}
		if closed != "" {
			// Votes from before a rewind may have opened a connection already.
			if e := c.ownProposal(closed); e != nil && e.Attempt == c.task.Attempt {
				votes = e.Votes
			}
			t.setDraft(draft.WithoutCloser(closed))
		}
		t.release()
		return votes, nil
	}
}
