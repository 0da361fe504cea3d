package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os/user"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
)

type role string

// The roles are apart: admin does not include the other two.
const (
	anyRole     role = ""
	roleRun     role = "run"
	roleApprove role = "approve"
	roleAdmin   role = "admin"
)

var errForbidden = errors.New("not allowed")

// caller is a principal with its roles.
type caller struct {
	node.Principal
	roles []string
}

func (c caller) has(r role) bool { return slices.Contains(c.roles, string(r)) }

// sees lets those who only run see their own tasks alone.
func (c caller) sees(owner uint32) bool { return owner == c.UID || c.Admin || c.has(roleApprove) }

// identify asks the kernel who is on the socket. The node's owner, and root, have every role.
func (c *call) identify(needs role) error {
	uid, err := c.peer(c.ctx().Value(connKey{}).(*net.UnixConn))
	if err != nil {
		return err
	}
	id := strconv.FormatUint(uint64(uid), 10)
	c.UID, c.Name = uid, "uid "+id
	if account, err := user.LookupId(id); err == nil {
		c.Name = account.Username
	}
	c.roles = c.Roles(uid, c.Name)
	c.Admin = c.has(roleAdmin)
	if c.has(needs) || needs == anyRole && len(c.roles) > 0 {
		return nil
	}
	return fmt.Errorf("%w: %s lacks the role %s (users: in the node's hutch.yaml)", errForbidden, c.Name, cmp.Or(needs, roleRun))
}

func peerUID(conn *net.UnixConn) (uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return peer.Uid, nil
}

// seen gives a handler the route's task, if the caller may see it.
func seen(h func(*call, api.Task) (any, error)) handler { return onTask(false, h) }

// owned gives a handler the route's task, if the caller may act in it.
func owned(h func(*call, api.Task) (any, error)) handler { return onTask(true, h) }

func onTask(act bool, h func(*call, api.Task) (any, error)) handler {
	return func(c *call) (any, error) {
		task, owner, err := c.Node.Find(c.r.PathValue("task"), c.sees)
		if err != nil {
			return nil, err
		}
		if act && !c.Admin && (owner != c.UID || !c.has(roleRun)) {
			return nil, fmt.Errorf("%w: task %s is %s's", errForbidden, task.ID, task.Owner)
		}
		return h(c, task)
	}
}

// and gives a task's handler the request's JSON too.
func and[Request any](h func(*call, api.Task, Request) (any, error)) func(*call, api.Task) (any, error) {
	return func(c *call, task api.Task) (any, error) {
		return with(func(c *call, request Request) (any, error) { return h(c, task, request) })(c)
	}
}
