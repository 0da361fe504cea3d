package client

import (
	"context"
	"net/http"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
)

// Standing is an approval or a denial that covers identical writes for a time.
type Standing = api.Standing

// ApproveFor is Approve, and also votes for identical writes of the same owner and task name for a time, of at most 7 days.
func (c *Client) ApproveFor(ctx context.Context, p Proposal, length time.Duration) (Proposal, error) {
	return c.decideFor(ctx, p.Decide(api.Approve, ""), length)
}

// DenyFor is Deny, and also refuses identical writes of the same owner and task name for a time, without asking.
func (c *Client) DenyFor(ctx context.Context, p Proposal, reason string, length time.Duration) (Proposal, error) {
	return c.decideFor(ctx, p.Decide(api.Deny, reason), length)
}

func (c *Client) decideFor(ctx context.Context, d api.Decision, length time.Duration) (Proposal, error) {
	d.For = units.Duration(length)
	if err := api.CheckStandingTime(d.For); err != nil {
		return Proposal{}, err
	}
	return call[Proposal](ctx, c, http.MethodPost, "/decisions", d)
}

// Standing lists the standing decisions that have time left.
func (c *Client) Standing(ctx context.Context) ([]Standing, error) {
	return call[[]Standing](ctx, c, http.MethodGet, "/standing", nil)
}

// RemoveStanding ends a standing decision. Unsent writes that it has approved ask again.
func (c *Client) RemoveStanding(ctx context.Context, id string) error {
	return c.Call(ctx, http.MethodDelete, api.Path("/standing/%s", id), nil, nil)
}
