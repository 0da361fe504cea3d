package approval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/units"
)

// ErrConflict marks a decision that does not fit the proposal's state.
var ErrConflict = errors.New("cannot be decided")

// Decide counts one principal's decision. A nil error means that it is on disk.
func (s *Store) Decide(d api.Decision, principal string) (*Entry, error) {
	return s.DecideWith(d, principal, func(*audit.Tx) error { return nil })
}

// DecideWith is Decide, and also runs alongside in the same transaction. An error from alongside undoes
// the decision. It is not called for a decision that is refused.
func (s *Store) DecideWith(d api.Decision, principal string, alongside func(*audit.Tx) error) (*Entry, error) {
	if d.For != 0 { // that takes Standing.Decide, which needs more than a name
		return nil, fmt.Errorf("proposal %s %w for a time from here (use hutch approve or deny, with --for)", d.Proposal, ErrConflict)
	}
	return s.updateCurrent(d.Proposal, func(e *Entry, tx *audit.Tx) error {
		if err := vote(tx, e, d, principal); err != nil {
			return err
		}
		return alongside(tx)
	})
}

// updateCurrent is update, once the proposal has expired or lost a standing vote if that is due.
// Those are stored before anyone is told of them, so that setting the clock back cannot undo them.
func (s *Store) updateCurrent(id string, change func(*Entry, *audit.Tx) error) (*Entry, error) {
	if e, err := s.Get(id); err == nil && e.State.Unsent() {
		catchUp := s.Standing.recount
		if s.clock.left(e) <= 0 {
			catchUp = s.expire
		}
		if err := catchUp(e); err != nil {
			return nil, err
		}
	}
	return s.update(id, change)
}

// vote applies a decision and records it. The caller stores the entry.
func vote(tx *audit.Tx, e *Entry, d api.Decision, principal string) error {
	if why := apply(e, d, principal); why != "" {
		return fmt.Errorf("proposal %s %w: %s", e.ID, ErrConflict, why)
	}
	record := e.record(audit.Decision)
	record.Principal, record.Verdict, record.Revision, record.Preview = principal, string(d.Verdict), e.Revision, e.PreviewHash
	tx.Record(record)
	return nil
}

// apply changes the entry as the decision asks, or returns why it cannot.
func apply(e *Entry, d api.Decision, principal string) (whyNot string) {
	reason := func(what string) string {
		if d.Reason == "" {
			return what + " by " + principal
		}
		return what + " by " + principal + ": " + d.Reason
	}
	switch {
	case e.State == api.Stale && d.Revision < e.Revision:
		return fmt.Sprintf("it is stale and was not sent, since its effect has changed; look at revision %d with hutch proposals %s", e.Revision, e.ID)
	case d != e.Decide(d.Verdict, d.Reason) && (e.State.Unsent() || e.State == api.Unknown):
		return fmt.Sprintf("it is not what the decision names; look at revision %d with hutch proposals %s", e.Revision, e.ID)
	case e.Sending, e.State == api.Approved && e.started() && e.Reason == "": // a plan that is held up can be denied
		return "it is being sent"
	case d.Verdict == api.Approve && e.State.Asks():
		if slices.Contains(e.Votes, principal) {
			return fmt.Sprintf("%s has approved it already, and it needs %d different approvers", principal, e.Approvers)
		}
		e.Votes = append(e.Votes, principal)
		if len(e.Votes) >= e.Approvers {
			e.State, e.Reason = api.Approved, ""
		}
	case d.Verdict == api.Deny && e.State.Unsent():
		e.abandon(api.Denied, reason("denied"))
	case d.Verdict == api.WasSent && e.State == api.Unknown:
		e.settleLatest(api.Sent)
		e.State, e.Reason = api.Sent, e.withProgress(reason("settled as sent"))
	case d.Verdict == api.WasNotSent && e.State == api.Unknown:
		e.settleLatest("")
		e.abandon(api.Withdrawn, reason("settled as not sent"))
	case e.State == api.Unknown:
		return "it may have been sent: find out, then use hutch settle " + e.ID
	default:
		return e.whyTooLate()
	}
	return ""
}

// whyTooLate tells a person what has become of a proposal that can no longer be decided.
func (e *Entry) whyTooLate() string {
	said := "it is " + string(e.State)
	if e.State == api.Sent || e.State == api.Approved {
		said += " already"
		if len(e.Votes) > 0 {
			said += ", on the word of " + strings.Join(e.Votes, " and ")
		}
	}
	if e.Status != 0 {
		said += fmt.Sprint(", and was answered ", e.Status)
	}
	if e.Reason != "" {
		said += " (" + e.Reason + ")"
	}
	return said + "; this decision changed nothing and sent nothing"
}

// Withdraw takes back a task's unsent proposals.
func (s *Store) Withdraw(task, reason string) error {
	rows, err := s.ListOpen()
	for _, row := range rows {
		if row.Task == task && row.State.Unsent() {
			err = errors.Join(err, s.endUnsent(row.ID, api.Withdrawn, reason))
		}
	}
	return err
}

// WithdrawConnections takes back a task's unsent proposals for connections, within the commit that ends it. No client is left to use one.
func (s *Store) WithdrawConnections(tx *audit.Tx, task string) error {
	for _, row := range openRows(tx.Tx) {
		if row.Task != task || !row.State.Unsent() {
			continue
		}
		e, err := load(tx.Tx, row.ID)
		if err == nil && e.Opaque {
			e.abandon(api.Withdrawn, "its task has ended, so nothing would use the connection")
			tx.Record(e.record(audit.Proposal))
			tx.OnCommit(s.changed.Raise)
			err = s.save(tx.Tx, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) expire(e *Entry) error { return s.endUnsent(e.ID, api.Expired, s.whyExpired(e)) }

func (s *Store) whyExpired(e *Entry) string {
	if !e.StrictExpiry {
		return "it was not sent within approvals.expire"
	}
	if _, known := s.clock.age(e); !known {
		return "its age is not known, since the board has restarted and no time service vouches for the date"
	}
	return fmt.Sprintf("it was not sent within its grant's expire of %v", units.Duration(e.Lifetime()))
}

var errOvertaken = errors.New("the proposal has moved on")

// endUnsent ends a proposal unsent, unless it is too late for that.
func (s *Store) endUnsent(id string, state api.ProposalState, reason string) error {
	return s.endIf(id, state, reason, func(e *Entry) bool { return e.State.Unsent() && !e.Sending })
}

// endIf ends a proposal unsent if it still passes a test, which runs within the commit.
func (s *Store) endIf(id string, state api.ProposalState, reason string, still func(*Entry) bool) error {
	_, err := s.update(id, func(e *Entry, tx *audit.Tx) error {
		if !still(e) {
			return errOvertaken
		}
		e.abandon(state, reason)
		tx.Record(e.record(audit.Proposal))
		return nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}
