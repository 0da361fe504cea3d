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

func fleetRoutes() []route {
	return []route{
		{"PUT /v1/fleet", roleAdmin, with((*call).join)},
		{"DELETE /v1/fleet", roleAdmin, func(c *call) (any, error) { return nil, c.Fleet.Leave(c.Name) }},
	}
}

func (c *call) join(request api.Join) (any, error) {
	ctx, cancel := context.WithTimeout(c.ctx(), time.Duration(request.Wait))
	defer cancel()
	return c.Fleet.Join(ctx, request)
}
