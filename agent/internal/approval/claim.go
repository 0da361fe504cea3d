package approval

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// Claim stores the intent to send an approved proposal. It succeeds only once for each.
func (s *Store) Claim(approved *Entry) error {
	if err := s.Standing.recount(approved); err != nil {
		return err
	}
	claimed, err := s.update(approved.ID, func(e *Entry, tx *audit.Tx) error {
		if e.State != api.Approved || e.Sending || e.Revision != approved.Revision || e.NextWrite() != approved.NextWrite() || s.clock.left(e) <= 0 {
			return errOvertaken
		}
		if spent, err := s.spendLimits(tx, e); !spent {
			return err
		}
		e.Reason = ""
		if e.Plan != nil {
			e.Plan[e.NextWrite()].State = api.Unknown
		}
		tx.Record(e.writeRecord(audit.Send))
		// An opaque connection has no reply to record, so it counts as sent at once.
		e.Sending = !e.Opaque
		if e.Opaque {
			e.State = api.Sent
		}
		return nil
	})
	if err != nil {
		return err
	}
	if claimed.State.Asks() {
		return errOvertaken
	}
	if err := s.db.SyncHead(); err != nil {
		return errors.Join(err, s.endClaim(approved.ID, api.Approved, audit.Proposal, "not sent yet, since the disk failed"))
	}
	return nil
}

// endClaim moves a claimed write on to a state other than Sent, and records that.
func (s *Store) endClaim(id string, state api.ProposalState, kind audit.Kind, reason string) error {
	_, err := s.update(id, func(e *Entry, tx *audit.Tx) error {
		e.State, e.Sending, e.Reason = state, false, reason
		if state == api.Unknown {
			e.Reason = e.withProgress(reason)
			tx.Record(e.writeRecord(kind))
			return nil
		}
		e.markLatest("", 0)
		if state.Abandoned() {
			e.abandon(state, reason)
		}
		tx.Record(e.record(kind))
		return nil
	})
	return err
}

// Overtaken reports whether Claim failed because the proposal is no longer there to be claimed.
func Overtaken(err error) bool { return errors.Is(err, errOvertaken) }

// markUnknown records that a claimed write may or may not have reached its upstream.
func (s *Store) markUnknown(id, why string) error {
	return s.endClaim(id, api.Unknown, audit.Write, fmt.Sprintf("%s; find out whether it was done, then use hutch settle %s", why, id))
}

// Reconsider applies a Sender's change to a proposal that is approved and not yet claimed.
func (s *Store) Reconsider(id string, change *Reconsider) error {
	_, err := s.update(id, func(e *Entry, tx *audit.Tx) error {
		if e.State != api.Approved || e.Sending {
			return errOvertaken
		}
		e.State, e.Reason, e.Approvers = change.State, change.Reason, max(e.Approvers, change.Approvers)
		if change.State.Asks() {
			e.revokeAdvance(change.Missed)
		}
		if change.Pass != nil {
			e.approveByAuto(tx, change.Pass)
			return nil
		}
		if change.Expire > 0 {
			e.StrictExpiry, e.Expires = true, e.Created.Add(min(change.Expire, e.Lifetime()))
		}
		if change.State == api.Denied || change.State == api.Stale && e.started() {
			e.abandon(change.State, change.Reason)
		} else if change.State == api.Stale {
			e.Plan, e.PlanEffects = change.Plan, change.PlanEffects
			e.Revision, e.Votes, e.Approvers = e.Revision+1, nil, max(e.Approvers, 1)
			e.Standing = slices.DeleteFunc(e.Standing, func(v api.StandingVote) bool { return !isOwnVote(v) })
			e.SetPreview(change.Preview, change.Effect)
		}
		record := e.record(audit.Proposal)
		record.Revision, record.Preview = e.Revision, e.PreviewHash
		tx.Record(record)
		return nil
	})
	return err
}

// MarkAllUnknown turns every open proposal Unknown, in a database that has been put back to an earlier state.
// It raises their revisions, so that no decision which was made before holds. It returns how many there are.
// The cause says where they were found, as in "in the backup".
func (s *Store) MarkAllUnknown(cause string) (int, error) {
	open, err := s.Unsettled()
	if err != nil {
		return 0, err
	}
	for _, listed := range open {
		if _, err := s.update(listed.ID, func(e *Entry, tx *audit.Tx) error {
			e.Reason = fmt.Sprintf("it was %s %s; find out whether it was done, then use hutch settle %s", e.State, cause, e.ID)
			e.State, e.Sending, e.Revision, e.Votes, e.ApprovedBy = api.Unknown, false, e.Revision+1, nil, nil
			record := e.record(audit.Proposal)
			record.Revision = e.Revision
			tx.Record(record)
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return len(open), nil
}
