package approval

import (
	"cmp"
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

var keyHolders = store.Declare("slots") // scoped supersede key: the id of the unsent proposal that holds it

// superseded returns the proposals that e would replace. It is too late to replace one that is being sent.
func superseded(tx *bolt.Tx, e *Entry) (map[string]*Entry, error) {
	found := map[string]*Entry{}
	for _, key := range e.ScopedKeys {
		id := keyHolders.In(tx).Get([]byte(key))
		if id == nil {
			continue
		}
		old, err := load(tx, string(id))
		if err != nil {
			return nil, err
		}
		if old.State.Unsent() && !old.Sending && !old.started() {
			found[old.ID] = old
		}
	}
	return found, nil
}

// supersede withdraws the proposals that e replaces in the commit that adds e, so that they are never open together.
func (s *Store) supersede(tx *audit.Tx, e *Entry) error {
	older, err := superseded(tx.Tx, e)
	for _, old := range older {
		// A standing approval that is short of a second person votes on each of them, and answers none.
		losesVote := slices.ContainsFunc(old.Votes, func(by string) bool { return !slices.Contains(e.Votes, by) })
		unanswered := old.State == api.Pending && old.Revision == 1 && !losesVote
		if unanswered && old.Digest == e.Digest && e.State == api.Pending {
			e.FirstAsked = cmp.Or(old.FirstAsked, old.ID)
		}
		old.State, old.Reason = api.Withdrawn, "superseded by proposal "+e.ID
		tx.Record(old.record(audit.Proposal))
		err = errors.Join(err, s.save(tx.Tx, old))
	}
	for _, key := range e.ScopedKeys {
		err = errors.Join(err, keyHolders.In(tx.Tx).Put([]byte(key), []byte(e.ID)))
	}
	return err
}

// releaseKeys frees the supersede keys that a proposal still holds.
func releaseKeys(tx *bolt.Tx, e *Entry) (err error) {
	for _, key := range e.ScopedKeys {
		if string(keyHolders.In(tx).Get([]byte(key))) == e.ID {
			err = errors.Join(err, keyHolders.In(tx).Delete([]byte(key)))
		}
	}
	return err
}
