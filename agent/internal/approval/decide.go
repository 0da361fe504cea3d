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
func (b *Store) Decide(d api.Decision, principal string) (*Entry, error) {
	return b.DecideWith(d, principal, func(*audit.Tx) error { return nil })
}

// DecideWith is Decide, and commits along in the same transaction. An error from along undoes
// the decision, and a decision that is refused does not call it.
func (b *Store) DecideWith(d api.Decision, principal string, along func(*audit.Tx) error) (*Entry, error) {
	// Stored before anyone is told of it, so that no clock can bring it back.
	if e, err := b.Get(d.Proposal); err == nil && e.State.Unsent() && b.clock.left(e) <= 0 {
		if err := b.expire(e); err != nil {
			return nil, err
		}
	}
	return b.update(d.Proposal, func(e *Entry, tx *audit.Tx) error {
		if why := apply(e, d, principal); why != "" {
			return fmt.Errorf("proposal %s %w: %s", e.ID, ErrConflict, why)
		}
		record := e.record(audit.Decision)
		record.Principal, record.Verdict, record.Revision, record.Preview = principal, string(d.Verdict), e.Revision, e.PreviewHash
		tx.Record(record)
		return along(tx)
	})
}

// apply changes the entry, or says why not.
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
	case e.Sending:
		return "it is being sent"
	case d.Verdict == api.Approve && e.State.Asks():
		if slices.Contains(e.Votes, principal) {
			return fmt.Sprintf("%s has approved it already, and it needs %d different approvers", principal, e.Approvers)
		}
		if e.Votes = append(e.Votes, principal); len(e.Votes) >= e.Approvers {
			e.State, e.Reason = api.Approved, ""
		}
	case d.Verdict == api.Deny && e.State.Unsent():
		e.State, e.Reason = api.Denied, reason("denied")
	case d.Verdict == api.WasSent && e.State == api.Unknown:
		e.State, e.Reason = api.Sent, reason("settled as sent")
	case d.Verdict == api.WasNotSent && e.State == api.Unknown:
		e.State, e.Reason = api.Withdrawn, reason("settled as not sent")
	case e.State == api.Unknown:
		return "it may have been sent: find out, then use hutch settle " + e.ID
	default:
		return e.standing()
	}
	return ""
}

// standing says what has become of a proposal, to one who comes too late.
func (e *Entry) standing() string {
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
func (b *Store) Withdraw(task, reason string) error {
	rows, err := b.ListOpen()
	for _, row := range rows {
		if row.Task == task && row.State.Unsent() {
			err = errors.Join(err, b.close(row.ID, api.Withdrawn, reason))
		}
	}
	return err
}

func (b *Store) expire(e *Entry) error { return b.close(e.ID, api.Expired, b.whyExpired(e)) }

func (b *Store) whyExpired(e *Entry) string {
	if !e.StrictExpiry {
		return "it was not sent within approvals.expire"
	}
	if _, known := b.clock.age(e); !known {
		return "its age is not known, since the board has restarted and no time service vouches for the date"
	}
	return fmt.Sprintf("it was not sent within its grant's expire of %v", units.Duration(e.Lifetime()))
}

var errOvertaken = errors.New("the proposal has moved on")

// close ends a proposal unsent, unless it is too late for that.
func (b *Store) close(id string, state api.ProposalState, reason string) error {
	_, err := b.update(id, func(e *Entry, tx *audit.Tx) error {
		if !e.State.Unsent() || e.Sending {
			return errOvertaken
		}
		e.State, e.Reason = state, reason
		tx.Record(e.record(audit.Proposal))
		return nil
	})
	if errors.Is(err, errOvertaken) {
		return nil
	}
	return err
}
