package approval

import (
	"github.com/hutch/hutch/internal/audit"
)

// RequirePerson keeps anything but a vote on this very proposal from approving it.
func (e *Entry) RequirePerson() { e.PersonOnly, e.Approvers = true, max(e.Approvers, 1) }

// decideInAdvance applies what was decided before a new proposal was made. It runs after the proposal's first record, and before it is saved.
func (s *Store) decideInAdvance(tx *audit.Tx, e *Entry, limits Limits) error {
	if err := s.applyAuto(tx, e, limits.Auto); err != nil {
		return err
	}
	return s.Standing.approve(tx, e)
}

// Approvals is how many approvers the proposal has, or its approval in advance stands for.
func (e *Entry) Approvals() int {
	if e.ApprovedBy != nil {
		return e.Approvers
	}
	return len(e.Votes)
}
