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
	// A client that retries the write which closed a plan waits for that plan.
	if _, draft := c.currentRehearsal(); draft.Closer.Digest == e.Digest {
		return c.awaitCloser(draft.Closer.Proposal, async)
	}
	t, refusal := c.takeTurnToWrite()
	if t == nil {
		return refusal
	}
	defer t.release()
	if closer := t.currentDraft().Closer; closer.Digest == e.Digest {
		t.release()
		return c.awaitCloser(closer.Proposal, async)
	}
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, e.Secret)
	if err != nil {
		return c.fail(err)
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
		return c.awaitCloser(proposed.ID, async)
	}
	if d.Planned {
		if refusal := t.add(e, body, d); refusal != nil {
			return refusal
		}
	}
	return c.rehearsed(d.Answer)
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
	switch {
	case j.verdict.API == "kubernetes" && w.Method != http.MethodPost && !t.mayRead(j.access):
		return preview.DryRun{Impossible: "its answer would show an object that the task may not read"}, nil
	case j.verdict.API == "kubernetes":
		return rehearser.Kubernetes(ctx, do, w)
	case j.verdict.DryRun != nil:
		return rehearser.Declared(ctx, do, w, j.verdict.DryRun.Query, j.verdict.DryRun.Header)
	}
	return preview.DryRun{Impossible: "this API has no dry run"}, nil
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
		if w.Asked == c.id && w.URL == c.url {
			return c.rehearsed(w.DryRun.Answer)
		}
	}
	return nil
}

// awaitCloser answers the write that closed a plan.
func (c *call) awaitCloser(proposal string, async bool) *http.Response {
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
		if draft := t.currentDraft(); draft.Closer.Proposal == proposal {
			draft.Closer = plan.Closer{}
			t.setDraft(draft)
		}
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
		if len(draft.Writes) > 0 && draft.Closer.Digest != connection.Digest {
			t.closePlan(&closer{connection, io.NewSectionReader(nil, 0, 0), "it is a connection"})
			t.release()
			continue
		}
		// Votes from before a rewind may have opened a connection already.
		if e := c.ownProposal(draft.Closer.Proposal); e != nil && draft.Closer.Digest == connection.Digest {
			if e.Attempt == c.task.Attempt {
				votes = e.Votes
			}
			draft.Closer = plan.Closer{}
			t.setDraft(draft)
		}
		t.release()
		return votes, nil
	}
}
