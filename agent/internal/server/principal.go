package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/httpapi"
)

type role string

// The roles are independent: admin does not include the other two.
const (
	anyRole     role = ""
	roleRun     role = "run"
	roleApprove role = "approve"
	roleAdmin   role = "admin"
)

var errForbidden = errors.New("not allowed")

// caller is a principal with its roles.
type caller struct {
	taskstore.Principal
	roles []string
}

func (c caller) has(r role) bool { return slices.Contains(c.roles, string(r)) }

// sees lets those who only run see their own tasks alone.
func (c caller) sees(owner uint32) bool { return owner == c.UID || c.Admin || c.has(roleApprove) }

// identify asks the kernel who is on the socket. The node's owner, and root, have every role.
func (s *Server) identify(r *http.Request, needs role) (c caller, err error) {
	c.UID, err = s.peer(r)
	if err != nil {
		return caller{}, err
	}
	c.Name = httpapi.UserName(c.UID)
	c.roles = s.Roles(c.UID, c.Name)
	c.Admin = c.has(roleAdmin)
	if c.has(needs) || needs == anyRole && len(c.roles) > 0 {
		return c, nil
	}
	return caller{}, fmt.Errorf("%w: %s lacks the role %s (users: in the node's hutch.yaml)", errForbidden, c.Name, cmp.Or(needs, roleRun))
}

// Roles are those that a user has now.
func (s *Server) Roles(uid uint32, name string) []string {
	cfg, _ := s.Node.Config.Current() // while it is broken, only the owner has any
	return cfg.Roles(uid, name)
}
