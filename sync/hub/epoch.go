package hub

import (
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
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
	err = h.commit(func(tx *bolt.Tx) error {
		err := store.Meta.Put(tx, epochKey, message.NewID())
		for _, address := range h.withMail(func(*mailbox) bool { return true }) {
			err = errors.Join(err, h.dropCommands(tx, address, func(*row[view.Command]) (report.State, string) {
				dropped++
				return report.Refused, "it was waiting in the backup that the hub was restored from; if the node has carried it out, it will say so"
			}))
		}
		return err
	})
	return dropped, errors.Join(err, h.Close())
}

// View reads the database, for a backup.
func (h *Hub) View(read func(*bolt.Tx) error) error { return h.db.View(read) }

// greetStranger tells a node that may have enrolled after the backup that the hub is back. It then enrols again.
func (h *Hub) greetStranger(address string, m mqtt.Message) {
	name := nameIn(address)
	if h.epoch != "" && m.Retained && len(address) <= len(name)+32 && m.Topic == message.Topic(h.fleet, name, message.TopicStatus) {
		h.send(name, func() [][]byte { return [][]byte{h.ack(address, report.Ack{}, nil)} })
	}
}

// takeRoster is for a list of keys that a node has kept, and that the hub has lost.
func (h *Hub) takeRoster(signed []byte) error {
	roster, err := message.ReadRoster(signed, h.settings.Admin)
	if err != nil || roster.Version <= h.Roster().Version { // many nodes offer the same
		return err
	}
	return h.SetRoster(signed)
}

// successionRefusal says why a node that was restored from a backup cannot take the place of the latest of its name, or returns "".
func successionRefusal(m, latest *member) string {
	const remedy = " (join again with a new token and --replace)"
	switch {
	case latest.Origin() != m.Origin() || slices.Contains(latest.After, m.Key.Fingerprint()):
		return standing{Retired: view.Replaced}.refusal()
	case latest.Retired != "":
		return latest.refusal()
	case latest.Alarm != "":
		return "this node's audit log has raised an alarm, which a restore does not clear" + remedy
	}
	return ""
}
