package approval

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
)

// WithdrawAll takes back every unsent proposal, in one commit, so that none is sent while another is being withdrawn.
func (s *Store) WithdrawAll(reason string) error {
	defer s.changed.Raise()
	return s.db.Commit(func(tx *audit.Tx) error {
		for _, row := range openRows(tx.Tx) {
			e, err := load(tx.Tx, row.ID)
			if err == nil && e.State.Unsent() && !e.Sending {
				e.abandon(api.Withdrawn, reason)
				tx.Record(e.record(audit.Proposal))
				err = s.save(tx.Tx, e)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// EraseAll removes every proposal with its files. It first gives the writes that are under way some time, so that their outcomes are audited.
func (s *Store) EraseAll(ctx context.Context) error {
	s.awaitSends(ctx)
	defer s.changed.Raise()
	if err := s.db.Commit(func(tx *audit.Tx) (err error) {
		for _, row := range openRows(tx.Tx) {
			if e, err := load(tx.Tx, row.ID); err == nil && e.Sending {
				e.State, e.Reason = api.Unknown, "it was erased while it was being sent"
				tx.Record(e.record(audit.Write))
			}
		}
		last := store.ProposalOrder.In(tx.Tx).Sequence()
		for _, bucket := range []store.Bucket{store.Proposals, store.ProposalOrder, store.OpenProposals, store.Writes, keyHolders, attachments} {
			err = errors.Join(err, bucket.Empty(tx.Tx))
		}
		return errors.Join(err, store.ProposalOrder.In(tx.Tx).SetSequence(last))
	}); err != nil {
		return err
	}
	durable.Sweep(s.spoolDir())
	paths, err := s.Strays()
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return errors.Join(err, durable.Sync(s.dir))
}

func (s *Store) awaitSends(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sendGrace)
	defer cancel()
	for {
		changed := s.Changed()
		open, _ := s.unsent() // the commit that follows reports a failure to read
		if !slices.ContainsFunc(open, func(e *Entry) bool { return e.Sending }) || notify.Wait(ctx, changed) != nil {
			return
		}
	}
}
