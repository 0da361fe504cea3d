package hub

import (
	"errors"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

const epochKey = "epoch"

// NewEpoch changes an unpacked backup in dir, so that nodes notice it and report everything again. It drops
// the commands that were waiting, which may have been cancelled since, and returns how many.
func NewEpoch(dir home.Dir) (dropped int, err error) {
	h, err := Open(dir)
	if err != nil {
		return 0, err
	}
	err = h.db.commit(func(tx *bolt.Tx) error {
		return errors.Join(store.Meta.Put(tx, epochKey, message.NewID()), markRestore(tx), h.Commands.refuseWaiting(tx, func(view.Command) string {
			dropped++
			return "it was waiting in the backup that the hub was restored from; if the node has carried it out, it will say so"
		}))
	})
	return dropped, errors.Join(err, h.Close())
}
