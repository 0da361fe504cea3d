package hub

import (
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
)

const rosterKey = "roster"

// Keys holds the admin's key, and the latest list of keys that the admin has signed. Membership.SetRoster changes that list.
type Keys struct {
	admin message.Key
	fleet string

	mu     sync.Mutex
	roster message.Roster
	signed []byte
}

func (k *Keys) load(tx *bolt.Tx) (err error) {
	signed := string(k.signed) // the first list, until a later one is stored
	_ = store.Meta.Get(tx, rosterKey, &signed)
	k.signed = []byte(signed)
	k.roster, err = message.ReadRoster(k.signed, k.admin)
	return err
}

// Admin is the key that made the fleet. Its fingerprint is the fleet's id.
func (k *Keys) Admin() message.Key { return k.admin }

// Roster is the present list of keys.
func (k *Keys) Roster() message.Roster {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.roster
}

// Signed is that list as the admin signed it.
func (k *Keys) Signed() []byte {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.signed
}

func (k *Keys) set(roster message.Roster, signed []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.roster, k.signed = roster, signed
}
