package server

import (
	"fmt"
	"net"
	"os"
	"os/user"
	"slices"
	"sync"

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

func consoleRoutes() []route {
	return []route{
		{"POST /v1/console/links", roleApprove, func(c *call) (any, error) { return c.Console.Link(c.UID, c.Name) }},
		{"GET /v1/console/devices", anyRole, func(c *call) (any, error) { return c.devices() }},
		{"DELETE /v1/console/devices/{device}", anyRole, (*call).revoke},
	}
}

// devices are the caller's own, or all for an admin.
func (c *call) devices() ([]api.Device, error) {
	devices, err := c.Console.Devices()
	return slices.DeleteFunc(devices, func(d api.Device) bool { return !c.Admin && d.UID != c.UID }), err
}

func (c *call) revoke() (any, error) {
	id := c.r.PathValue("device")
	devices, err := c.devices()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(devices, func(d api.Device) bool { return d.ID == id }) {
		return nil, fmt.Errorf("paired browser %s: %w (see hutch console ls)", id, store.ErrNotFound)
	}
	return nil, c.Console.Revoke(id, c.Name)
}

// Roles are those that a user has now.
func (s *Server) Roles(uid uint32, name string) []string {
	cfg, _ := s.Node.Config.Current() // while it is broken, only the owner has any
	return cfg.Roles(uid, name)
}

// Owner says who is on a socket, if that is this process's own user or root.
func Owner(conn *net.UnixConn) (uid uint32, name string, ok bool) {
	uid, err := peerUID(conn)
	name = fmt.Sprint("uid ", uid)
	if account, err := user.LookupId(fmt.Sprint(uid)); err == nil {
		name = account.Username
	}
	return uid, name, err == nil && (uid == 0 || int(uid) == os.Getuid())
}

// Hold counts as a call under way until it is released, so that the node is not taken for idle.
func (s *Server) Hold() (release func()) {
	s.calls.Add(1)
	return sync.OnceFunc(func() {
		s.calls.Add(-1)
		s.ended.Add(1)
		s.finished.Raise()
	})
}
