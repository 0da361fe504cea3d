package api

import (
	"slices"

	"github.com/hutch/hutch/internal/text"
)

// EarlierWrite is a write that was approved: it went out, may have, or has yet to.
type EarlierWrite struct {
	ID      string        `json:"id"`
	Method  string        `json:"method"`
	URL     string        `json:"url"`
	State   ProposalState `json:"state"`
	Status  int           `json:"status,omitempty"`
	Sending bool          `json:"sending,omitempty"`
	Stopped bool          `json:"stopped,omitempty"` // it is a plan, and not all its writes were done
	Reason  string        `json:"reason,omitempty"`
}

// EarlierWrite is the proposal as a later one shows it.
func (p *Proposal) EarlierWrite() EarlierWrite {
	const maxReason = 200
	w := EarlierWrite{ID: p.ID, Method: p.Method, URL: p.URL, State: p.State, Status: p.Status, Reason: text.Clip(p.Reason, maxReason)}
	w.Sending = p.Sending || p.State == Approved && len(p.Plan) > 0 && p.Plan[0].State != "" // also between two writes of a plan
	w.Stopped = p.State == Sent && slices.ContainsFunc(p.Plan, func(planned PlannedWrite) bool { return !planned.Done() && !planned.Opaque })
	return w
}

// Left reports whether the upstream has the write, or may have it.
func (w EarlierWrite) Left() bool { return w.State == Sent || w.State == Unknown || w.Sending }

// UpdateEarlier brings AlreadySent up to date, since it was listed when the proposal was made.
// A write for which find fails, as one that was pruned, stays as it was listed.
func (p *Proposal) UpdateEarlier(find func(id string) (*Proposal, error)) {
	for i, w := range p.AlreadySent {
		if !w.State.Unsent() && w.State != Unknown {
			continue
		}
		if now, err := find(w.ID); err == nil {
			p.AlreadySent[i] = now.EarlierWrite()
		}
	}
}
