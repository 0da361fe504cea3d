package server

import (
	"context"
	"time"

	"github.com/hutch/hutch/internal/api"
)

// Fleet is the node's membership.
type Fleet interface {
	Status() *api.Link
	Join(context.Context, api.Join) (*api.Link, error)
	Leave(principal string) error
}

// fleetHandlers join a fleet and leave it.
type fleetHandlers struct{ fleet Fleet }

func (h fleetHandlers) routes() []route {
	return []route{
		{"PUT /v1/fleet", roleAdmin, withJSON(h.join)},
		{"DELETE /v1/fleet", roleAdmin, func(c *call) (any, error) { return nil, h.fleet.Leave(c.Name) }},
	}
}

func (h fleetHandlers) join(c *call, request api.Join) (any, error) {
	ctx, cancel := context.WithTimeout(c.Context(), time.Duration(request.Wait))
	defer cancel()
	return h.fleet.Join(ctx, request)
}
