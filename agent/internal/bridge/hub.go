package bridge

import (
	"errors"
	"log/slog"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/link"
)

// Hub implements node.Hub, from what the link has stored in the node's folder.
type Hub home.Dir

// Joined reports whether the node is in a fleet.
func (h Hub) Joined() bool { return link.InFleet(home.Dir(h)) }

// Lacks reports whether the hub has yet to hear all of a task.
func (Hub) Lacks(tx *bolt.Tx, task string) bool { return link.Unreported(tx, task) }

// Held is how many records of the audit log the hub has.
func (Hub) Held(tx *bolt.Tx) int64 { return link.Held(tx) }

// NewAddress leaves the fleet if the node's membership is too damaged to be given a new address.
func (h Hub) NewAddress() error {
	_, err := link.NewEpoch(home.Dir(h))
	if _, diskFailed := errors.AsType[syscall.Errno](err); err == nil || diskFailed {
		return err
	}
	slog.Error("the node leaves its fleet, and needs a new token", "error", err)
	return link.Forget(home.Dir(h))
}

// NewEpoch is node.NewEpoch that also gives the node a new address in its fleet or, if it is to be alone, takes it out.
func NewEpoch(dir home.Dir, taken time.Time, alone bool) (epoch node.Epoch, address string, err error) {
	epoch, err = node.NewEpoch(dir, taken)
	if err == nil && alone {
		err = link.Forget(dir)
	}
	if err == nil {
		address, err = link.NewEpoch(dir)
	}
	return epoch, address, err
}
