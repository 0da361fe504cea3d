package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// standingHandlers list and remove standing decisions. A decision with a time makes one.
type standingHandlers struct{ node.Parts }

func (h standingHandlers) routes() []route {
	return []route{
		{"GET /v1/standing", roleApprove, h.list},
		{"DELETE /v1/standing/{standing}", roleApprove, h.remove},
	}
}

func (h standingHandlers) list(*call) (any, error) {
	listed, err := h.Proposals.Standing.List()
	for i := range listed {
		listed[i].Node = h.Config.OrDefault().Name
	}
	return listed, err
}

func (h standingHandlers) remove(c *call) (any, error) {
	err := h.Proposals.Standing.Remove(c.Path("standing"), c.approver(), nothingMore)
	if errors.Is(err, approval.ErrNotYours) {
		err = fmt.Errorf("%w: %w", errForbidden, err)
	}
	return nil, err
}

func (c caller) approver() approval.Approver {
	return approval.Approver{Name: c.Name, UID: c.UID, Admin: c.Admin}
}

func nothingMore(*audit.Tx) error { return nil }

// count takes a caller's decision, with or without a time.
func (h proposalHandlers) count(c *call, d api.Decision) (*approval.Entry, error) {
	if d.For == 0 {
		return h.Proposals.Decide(d, c.Name)
	}
	if err := api.CheckStandingTime(d.For); err != nil {
		return nil, errkind.Invalid(err)
	}
	return h.Proposals.Standing.Decide(d, c.approver(), approval.Term{Length: time.Duration(d.For)}, nothingMore)
}
