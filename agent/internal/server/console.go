package server

import (
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

// Console is the web console, as the API steers it.
type Console interface {
	// Link starts the console, if need be.
	Link(uid uint32, person string) (api.ConsoleLink, error)
	Devices() ([]api.Device, error)
	Revoke(id, by string) error
}

// consoleHandlers pair browsers with the console, and revoke them.
type consoleHandlers struct{ console Console }

func (h consoleHandlers) routes() []route {
	return []route{
		{"POST /v1/console/links", roleApprove, func(c *call) (any, error) { return h.console.Link(c.UID, c.Name) }},
		{"GET /v1/console/devices", anyRole, func(c *call) (any, error) { return h.devices(c) }},
		{"DELETE /v1/console/devices/{device}", anyRole, h.revoke},
	}
}

// devices are the caller's own, or all for an admin.
func (h consoleHandlers) devices(c *call) ([]api.Device, error) {
	devices, err := h.console.Devices()
	return slices.DeleteFunc(devices, func(d api.Device) bool { return !c.Admin && d.UID != c.UID }), err
}

func (h consoleHandlers) revoke(c *call) (any, error) {
	id := c.Path("device")
	devices, err := h.devices(c)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(devices, func(d api.Device) bool { return d.ID == id }) {
		return nil, fmt.Errorf("paired browser %s: %w (see hutch console ls)", id, store.ErrNotFound)
	}
	return nil, h.console.Revoke(id, c.Name)
}
