package approval

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
)

// ErrTooMany refuses a proposal past the task's limit or the node's.
var ErrTooMany = errors.New("too many pending proposals")

// Limits say how many proposals may be unsent, and how often one may be made.
type Limits struct {
	Task, Node int
	Rates      []Rate
	// Auto is set for a write inside the bounds of the policy, which is approved if its limits have room.
	Auto *grant.Pass
}

// Add stores a new proposal, or returns the one that the same write has made
// meanwhile. A nil error means that it is on disk, and audited.
func (s *Store) Add(e *Entry, body *durable.File, lifetime time.Duration, limits Limits) (*Entry, error) {
	e.ID, e.State, e.Revision = store.NewID(), api.Pending, 1
	e.Created, e.CreatedRunning, e.CreatedMoment = s.clock.now().UTC(), s.clock.running(), s.clock.moment(e.StrictExpiry)
	e.Expires = e.Created.Add(lifetime)
	if len(e.Votes) >= e.Approvers { // only a connection that was approved with a plan starts with votes
		e.State = api.Approved
	}
	// The body is stored before the entry, so a crash between the two only leaves a file that nothing refers to.
	if e.BodySize > 0 {
		if err := body.Commit(s.bodyPath(e.ID)); err != nil {
			return nil, err
		}
	}
	stored := e
	err := s.db.Commit(func(tx *audit.Tx) (err error) {
		key := writeKey(e.Task, e.Digest, e.Occurrence)
		if id := store.Writes.In(tx.Tx).Get(key); id != nil {
			stored, err = load(tx.Tx, string(id))
			return err
		}
		if err := cmp.Or(s.Standing.checkDenied(tx.Tx, e), checkCounts(tx.Tx, e, limits), s.rates.spend(tx.Tx, limits.Rates)); err != nil {
			return err
		}
		files, err := loadTaskFiles(tx.Tx, e.Task)
		if err != nil {
			return err
		}
		e.Attachments = files.Listed
		e.Number, err = store.ProposalOrder.In(tx.Tx).NextSequence()
		record := e.record(audit.Request)
		record.Verdict, record.Rule, record.Secret, record.Preview = "write", e.Rule, e.Secret, e.PreviewHash
		tx.Record(record)
		err = errors.Join(err, s.decideInAdvance(tx, e, limits))
		return errors.Join(err, s.supersede(tx, e), store.Writes.In(tx.Tx).Put(key, []byte(e.ID)),
			store.ProposalOrder.Index(tx.Tx, e.Number, e.ID, true), s.save(tx.Tx, e))
	})
	unused := stored != e
	if err != nil { // a commit that failed may have reached the disk all the same
		_, lookup := s.Get(e.ID)
		unused = errors.Is(lookup, store.ErrNotFound)
	}
	if unused {
		_ = os.Remove(s.bodyPath(e.ID))
	}
	s.changed.Raise()
	return stored, err
}

// CheckLimits returns a *DeniedError, ErrTooMany or a *RateError if Add would, so that no preview is made in vain.
func (s *Store) CheckLimits(e *Entry, limits Limits) error {
	return s.db.View(func(tx *bolt.Tx) error {
		_, err := s.rates.debtsAfter(tx, limits.Rates)
		return cmp.Or(s.Standing.checkDenied(tx, e), checkCounts(tx, e, limits), err)
	})
}

// checkCounts does not count the proposals that e supersedes, so that a full node still takes the newer write.
// Nor does it count unknown ones, or a bad link would block the writes that come after it.
func checkCounts(tx *bolt.Tx, e *Entry, limits Limits) error {
	leaving, err := superseded(tx, e)
	if err != nil {
		return err
	}
	var open Limits
	for _, row := range openRows(tx) {
		if row.State == api.Unknown || leaving[row.ID] != nil {
			continue
		}
		open.Node++
		if row.Task == e.Task {
			open.Task++
		}
	}
	switch {
	case open.Task >= limits.Task:
		return fmt.Errorf("%w: the task has %d (limits.proposals in hutch.yaml)", ErrTooMany, open.Task)
	case open.Node >= limits.Node:
		return fmt.Errorf("%w: the node has %d (decide some, or raise limits.pending in hutch.yaml)", ErrTooMany, open.Node)
	}
	return nil
}
