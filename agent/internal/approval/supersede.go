package approval

import (
	"errors"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

var slotHolders = store.Declare("slots") // slot: the id of the unsent proposal that holds it

// rivals returns the proposals that e would take the place of. One that is being sent is past that.
func rivals(tx *bolt.Tx, e *Entry) (map[string]*Entry, error) {
	found := map[string]*Entry{}
	for _, slot := range e.Slots {
		id := slotHolders.In(tx).Get([]byte(slot))
		if id == nil {
			continue
		}
		old, err := load(tx, string(id))
		if err != nil {
			return nil, err
		}
		if old.State.Unsent() && !old.Sending {
			found[old.ID] = old
		}
	}
	return found, nil
}

// supersede withdraws e's rivals in the commit that adds it, so that the two are never open together.
func (b *Store) supersede(tx *audit.Tx, e *Entry) error {
	older, err := rivals(tx.Tx, e)
	for _, old := range older {
		old.State, old.Reason = api.Withdrawn, "superseded by proposal "+e.ID
		tx.Record(old.record(audit.Proposal))
		err = errors.Join(err, b.save(tx.Tx, old))
	}
	for _, slot := range e.Slots {
		err = errors.Join(err, slotHolders.In(tx.Tx).Put([]byte(slot), []byte(e.ID)))
	}
	return err
}

// vacate frees the slots that a proposal still holds.
func vacate(tx *bolt.Tx, e *Entry) (err error) {
	for _, slot := range e.Slots {
		if string(slotHolders.In(tx).Get([]byte(slot))) == e.ID {
			err = errors.Join(err, slotHolders.In(tx).Delete([]byte(slot)))
		}
	}
	return err
}
