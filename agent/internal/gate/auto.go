package gate

import (
	"fmt"
	"io"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
)

// checkBounds returns the Pass of a write that is inside the bounds, or else which one it misses.
func checkBounds(bounds *grant.Bounds, body *io.SectionReader) (_ *grant.Pass, missed string, _ error) {
	var start []byte
	if body != nil {
		var err error
		if start, err = io.ReadAll(io.NewSectionReader(body, 0, min(body.Size(), grant.AutoBodyLimit+1))); err != nil {
			return nil, "", fmt.Errorf("read the body to check its bounds: %w", err)
		}
	}
	pass, miss := bounds.Check(start)
	if miss != nil {
		return nil, miss.Error(), nil //nolint:nilerr // a miss is an answer, and no failure to give one
	}
	return &pass, "", nil
}

// autoPass returns what approves a new proposal in advance. If the verdict has bounds and they do not, it notes why on the proposal.
func autoPass(v grant.Verdict, e *approval.Entry, body *io.SectionReader) (pass *grant.Pass, err error) {
	switch {
	case v.Bounds == nil:
	case e.MayRepeat:
		e.Missed = "it may repeat an earlier write"
	case e.PersonOnly:
		e.Missed = "it comes from a copy of a task, made to look inside it"
	default:
		pass, e.Missed, err = checkBounds(v.Bounds, body)
	}
	return pass, err
}

// recheckBounds returns a *approval.Reconsider if today's bounds change anything for a write that auto has approved.
func recheckBounds(e *approval.Entry, v grant.Verdict, body *io.SectionReader) error {
	if !e.ApprovedByAuto() || v.Class != grant.Write || v.Approvers == 0 {
		return nil
	}
	change := &approval.Reconsider{State: api.Pending, Approvers: v.Approvers, Reason: "the policy has changed since it was approved"}
	if v.Bounds == nil {
		return change
	}
	pass, missed, err := checkBounds(v.Bounds, body)
	switch {
	case err != nil:
		return err
	case pass == nil:
		change.Missed = missed
	case pass.Line == e.ApprovedBy.By && slices.Equal(pass.Limits, e.AutoLimits) && v.Approvers <= e.Approvers:
		return nil
	default:
		change.State, change.Reason, change.Pass = api.Approved, "", pass
	}
	return change
}
