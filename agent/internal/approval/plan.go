package approval

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/text"
)

// PlanEffects are the effects that a plan's writes had when it was shown. That of a write which builds on an earlier one is "".
type PlanEffects []string

// NextWrite is the index of a plan's first write that has not gone out.
func (e *Entry) NextWrite() (next int) {
	for next < len(e.Plan) && e.Plan[next].State != "" {
		next++
	}
	return next
}

// started reports whether it is a plan of which something has gone out.
func (e *Entry) started() bool { return e.NextWrite() > 0 }

// PlanDone reports whether all of a plan's writes are done, but for a connection that is the task's to open.
func (e *Entry) PlanDone() bool {
	return e.State == api.Sent && !slices.ContainsFunc(e.Plan, func(w api.PlannedWrite) bool { return !w.Done() && !w.Opaque })
}

// Part returns one of a plan's writes as if it had been approved by itself.
func (e *Entry) Part(r plan.Head) *Entry {
	part := *e
	part.Method, part.URL, part.Header, part.Secret, part.BodySize, part.Digest = r.Method, r.URL, r.Header, r.Secret, r.Size, r.Digest
	part.Opaque, part.Effect = r.Opaque, ""
	return &part
}

// markLatest sets the state of the plan's write that was claimed last. It does nothing to any other proposal.
func (e *Entry) markLatest(state api.ProposalState, status int) {
	if e.started() {
		latest := &e.Plan[e.NextWrite()-1]
		latest.State, latest.Status = state, status
	}
}

// settleLatest is markLatest for a write whose outcome a person has found out. A restored
// database may not know that a plan's writes went out, and then the answer is for all that remain.
func (e *Entry) settleLatest(state api.ProposalState) {
	if e.started() && e.Plan[e.NextWrite()-1].State == api.Unknown {
		e.markLatest(state, 0)
		return
	}
	for i := e.NextWrite(); i < len(e.Plan) && !e.Plan[i].Opaque; i++ {
		e.Plan[i].State = state
	}
}

// writeRecord is record for the request that was claimed last.
func (e *Entry) writeRecord(kind audit.Kind) audit.Record {
	record := e.record(kind)
	if e.started() {
		latest := e.Plan[e.NextWrite()-1]
		record.Method, record.URL, record.Status = latest.Method, latest.URL, latest.Status
		if kind == audit.Write {
			record.State = string(latest.State)
		}
		record.Detail = cmp.Or(e.Reason, fmt.Sprintf("write %d of %d", e.NextWrite(), len(e.Plan)))
	}
	return record
}

// abandon ends a proposal that will not be sent. A plan that has started counts as sent, so that nobody takes it for undone.
func (e *Entry) abandon(state api.ProposalState, reason string) {
	e.State, e.Reason = state, reason
	if e.started() {
		e.State, e.Reason = api.Sent, e.withProgress(reason)
	}
}

// withProgress adds to the reason why a plan has stopped which of its writes were done.
func (e *Entry) withProgress(reason string) string {
	if e.Plan == nil {
		return reason
	}
	switch stop := slices.IndexFunc(e.Plan, func(w api.PlannedWrite) bool { return !w.Done() && !w.Opaque }); stop {
	case -1:
		return reason
	case 0:
		return fmt.Sprintf("it stopped at write 1 of %d, with none done before: %s", len(e.Plan), reason)
	case 1:
		return fmt.Sprintf("it stopped at write 2 of %d, with write 1 done: %s", len(e.Plan), reason)
	default:
		return fmt.Sprintf("it stopped at write %d of %d, with writes 1 to %d done: %s", stop+1, len(e.Plan), stop, reason)
	}
}

// answered notes the status of the request that was claimed last, which ends a plan.
func (e *Entry) answered(status int) {
	e.State, e.Sending, e.Status = api.Sent, false, status
	e.markLatest(api.Sent, status)
	if e.started() && !e.PlanDone() {
		latest := e.Plan[e.NextWrite()-1]
		e.Reason = e.withProgress(fmt.Sprintf("%s %s was answered %d", latest.Method, text.Clip(latest.URL, 200), status))
	}
}

// sendPlan sends the writes that remain, in order, until one fails. After an error it can be called again.
func (l *sendLoop) sendPlan(ctx context.Context, e *Entry, body *io.SectionReader) error {
	requests, err := plan.Decode(body)
	if err != nil {
		return err
	}
	for _, r := range requests { // a header that JSON has changed must not be sent
		if err := e.Part(r.Head).check(r.Body); err != nil && !r.Opaque {
			return err
		}
	}
	if err := l.sender.CheckPlan(ctx, e, requests); err != nil {
		return err
	}
	for e.State == api.Approved {
		r := requests[e.NextWrite()]
		if err := l.send(ctx, e.Part(r.Head), r.Body, func() {}); err != nil {
			return err
		}
		revision := e.Revision
		if e, err = l.store.Get(e.ID); err != nil || e.Sending || e.Revision != revision {
			return cmp.Or(err, errOvertaken)
		}
	}
	return nil
}

// goesOn reports whether a plan has more to send after its next write is answered with a status.
func (e *Entry) goesOn(status int) bool {
	following := e.NextWrite() + 1
	return following < len(e.Plan) && !e.Plan[following].Opaque && status/100 == 2
}

// recordProgress notes that a plan's write is done, and leaves the plan approved. Nobody waits for the reply's body.
func (s *Store) recordProgress(id string, status int) error {
	_, err := s.update(id, func(e *Entry, tx *audit.Tx) error {
		e.Sending = false
		e.markLatest(api.Sent, status)
		tx.Record(e.writeRecord(audit.Write))
		return nil
	})
	return err
}

// WithdrawUndecided takes back a proposal, unless it has been approved.
func (s *Store) WithdrawUndecided(id, reason string) error {
	return s.endIf(id, api.Withdrawn, reason, func(e *Entry) bool { return e.State.Asks() })
}
