package approval

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// DeniedError refuses a write that a standing denial covers. No proposal is made, so repeating it asks nobody.
type DeniedError struct{ api.Standing }

func (e *DeniedError) Error() string { return whyDenied(e.Standing) }

func whyDenied(s api.Standing) string {
	return strings.TrimSuffix(fmt.Sprintf("denied by %s, with standing denial %s: %s", s.By, s.ID, s.Reason), ": ")
}

// CheckDenied is checkDenied for a write that makes no proposal of its own.
func (st *Standing) CheckDenied(e *Entry) error {
	return st.store.db.View(func(tx *bolt.Tx) error { return st.checkDenied(tx, e) })
}

// checkDenied returns a *DeniedError if a standing denial covers a new write, whatever its effect.
func (st *Standing) checkDenied(tx *bolt.Tx, e *Entry) error {
	denials, err := st.inForce(tx, e.Identical(), api.Deny)
	if len(denials) > 0 {
		return &DeniedError{denials[0].Standing}
	}
	return err
}

// approve casts the standing approvals on a new proposal.
func (st *Standing) approve(tx *audit.Tx, e *Entry) error {
	approvals, err := st.inForce(tx.Tx, e.Identical(), api.Approve)
	for _, r := range approvals {
		if r.cast(tx, e) {
			err = errors.Join(err, standingRows.Put(tx.Tx, r.key(), r))
		}
	}
	return err
}

// cast votes on an unsent proposal for identical writes, unless that needs a person's own look. The caller stores both.
func (r *standingRow) cast(tx *audit.Tx, e *Entry) bool {
	switch {
	case r.Verdict == api.Deny:
		e.State, e.Reason = api.Denied, whyDenied(r.Standing)
	case e.State != api.Pending, e.PersonOnly, !r.fits(e), e.CheckStanding(api.Approve) != nil, slices.Contains(e.Votes, r.By):
		return false
	default:
		e.Votes = append(e.Votes, r.By)
	}
	r.Used++
	e.Standing = append(e.Standing, api.StandingVote{ID: r.ID, By: r.By})
	if e.State == api.Pending && len(e.Votes) >= e.Approvers {
		e.State, e.Reason = api.Approved, ""
		if len(e.Standing) == len(e.Votes) && !slices.ContainsFunc(e.Standing, isOwnVote) {
			e.ApprovedBy = &api.Advance{Kind: api.AdvanceStanding, By: strings.Join(e.Votes, " and "), ID: r.ID}
		}
	}
	record := e.record(audit.Decision)
	record.Principal, record.Verdict, record.Revision, record.Preview, record.Standing = r.By, string(r.Verdict), e.Revision, e.PreviewHash, r.ID
	if r.Verdict == api.Approve {
		record.Detail = r.title()
	}
	tx.Record(record)
	return true
}

func isOwnVote(v api.StandingVote) bool { return v.For > 0 }

// lapsedVotes returns the votes on an unsent proposal whose standing approvals no longer count.
func (st *Standing) lapsedVotes(tx *bolt.Tx, e *Entry) ([]api.StandingVote, error) {
	if len(e.Standing) == 0 || !e.State.Unsent() || e.Sending {
		return nil, nil
	}
	approvals, err := st.inForce(tx, e.Identical(), api.Approve)
	return slices.DeleteFunc(slices.Clone(e.Standing), func(v api.StandingVote) bool {
		return isOwnVote(v) || slices.ContainsFunc(approvals, func(r *standingRow) bool { return r.ID == v.ID && r.fits(e) })
	}), err
}

// dropLapsedVotes makes a proposal ask again if it needs those votes. The caller stores it.
func (st *Standing) dropLapsedVotes(tx *audit.Tx, e *Entry) (changed bool, err error) {
	lapsed, err := st.lapsedVotes(tx.Tx, e)
	for _, v := range lapsed {
		e.Standing = slices.DeleteFunc(e.Standing, func(other api.StandingVote) bool { return other == v })
		e.Votes = slices.DeleteFunc(e.Votes, func(principal string) bool { return principal == v.By })
		if e.State == api.Approved && len(e.Votes) < e.Approvers {
			e.State, e.ApprovedBy = api.Pending, nil
		}
		e.Reason = fmt.Sprintf("standing approval %s of %s stopped counting before it was sent", v.ID, v.By)
		record := e.record(audit.Proposal)
		record.Standing = v.ID
		tx.Record(record)
	}
	return len(lapsed) > 0, err
}

// recount comes before a proposal's votes are relied on. It commits only if one has lapsed.
func (st *Standing) recount(e *Entry) error {
	if len(e.Standing) == 0 {
		return nil
	}
	var lapsed []api.StandingVote
	if err := st.store.db.View(func(tx *bolt.Tx) (err error) {
		lapsed, err = st.lapsedVotes(tx, e)
		return err
	}); err != nil || len(lapsed) == 0 {
		return err
	}
	_, err := st.store.update(e.ID, func(e *Entry, tx *audit.Tx) error {
		_, err := st.dropLapsedVotes(tx, e)
		return err
	})
	return err
}

func (st *Standing) recountAll(tx *audit.Tx) error {
	return eachUnsent(tx.Tx, func(e *Entry) error {
		if changed, err := st.dropLapsedVotes(tx, e); err != nil || !changed {
			return err
		}
		return st.store.save(tx.Tx, e)
	})
}

// eachUnsent visits the proposals that can still be decided on.
func eachUnsent(tx *bolt.Tx, visit func(*Entry) error) error {
	for _, row := range openRows(tx) {
		if !row.State.Unsent() {
			continue
		}
		e, err := load(tx, row.ID)
		if err == nil && !e.Sending {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
