package hub

import (
	"bytes"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

const rosterKey = "roster"

// Roster is the present list of keys.
func (h *Hub) Roster() message.Roster {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.roster
}

// SignedRoster is that list as the admin signed it.
func (h *Hub) SignedRoster() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.signedRoster
}

// SetRoster takes a newer list, and sends it to every node. What a dropped key has signed is not delivered.
func (h *Hub) SetRoster(signed []byte) error {
	roster, err := message.ReadRoster(signed, h.settings.Admin)
	if err != nil {
		return invalid("%v", err)
	}
	h.rostering.Lock()
	defer h.rostering.Unlock()
	if have := h.Roster().Version; roster.Version <= have {
		return invalid("the hub has version %d of the keys already: try again", have)
	}
	if err := h.commit(func(tx *bolt.Tx) error {
		err := store.Meta.Put(tx, rosterKey, string(signed))
		for _, address := range h.withMail(func(*mailbox) bool { return true }) {
			err = errors.Join(err, h.dropCommands(tx, address, func(r *row[view.Command]) (report.State, string) {
				if c := r.Value; !bytes.Equal(c.Key, roster.KeyOf(c.Signer)) {
					return report.Refused, fmt.Sprintf("the key of %s was revoked before the node had answered", c.Signer)
				}
				return "", ""
			}))
		}
		return err
	}); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.roster, h.signedRoster = roster, signed
	for _, m := range h.byName {
		if m.Retired == "" {
			h.prompt(m.Address())
		}
	}
	return nil
}
