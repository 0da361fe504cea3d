package approval

import (
	"errors"
	"fmt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// Claim stores the intent to send an approved proposal, and succeeds once only.
func (b *Store) Claim(approved *Entry) error {
	_, err := b.update(approved.ID, func(e *Entry, tx *audit.Tx) error {
		if e.State != api.Approved || e.Sending || e.Revision != approved.Revision || b.clock.left(e) <= 0 {
			return errOvertaken
		}
		e.Reason = ""
		tx.Record(e.record(audit.Send))
		// Nobody waits for a connection's reply to be recorded.
		e.Sending = !e.Opaque
		if e.Opaque {
			e.State = api.Sent
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := b.log.SyncHead(); err != nil {
		return errors.Join(err, b.unclaim(approved.ID))
	}
	return nil
}

// unclaim lets a write of which no byte has gone out wait for another try.
func (b *Store) unclaim(id string) error {
	_, err := b.update(id, func(e *Entry, tx *audit.Tx) error {
		e.State, e.Sending, e.Reason = api.Approved, false, "not sent yet, since the disk failed"
		tx.Record(e.record(audit.Proposal))
		return nil
	})
	return err
}

// Overtaken reports whether Claim failed because the proposal is no longer there to be claimed.
func Overtaken(err error) bool { return errors.Is(err, errOvertaken) }

// relent expires a proposal that was claimed, and of which no byte has gone out.
func (b *Store) relent(claimed *Entry) error {
	_, err := b.update(claimed.ID, func(e *Entry, tx *audit.Tx) error {
		e.State, e.Sending, e.Reason = api.Expired, false, b.whyExpired(e)
		tx.Record(e.record(audit.Proposal))
		return nil
	})
	return err
}

func (b *Store) lose(id, why string) error {
	_, err := b.update(id, func(e *Entry, tx *audit.Tx) error {
		e.State, e.Sending = api.Unknown, false
		e.Reason = fmt.Sprintf("%s; find out whether it was done, then use hutch settle %s", why, id)
		tx.Record(e.record(audit.Write))
		return nil
	})
	return err
}

// Reconsider takes back an approval.
func (b *Store) Reconsider(id string, change *Reconsider) error {
	_, err := b.update(id, func(e *Entry, tx *audit.Tx) error {
		if e.State != api.Approved || e.Sending {
			return errOvertaken
		}
		e.State, e.Reason, e.Approvers = change.State, change.Reason, max(e.Approvers, change.Approvers)
		if change.Expire > 0 {
			e.StrictExpiry, e.Expires = true, e.Created.Add(min(change.Expire, e.Lifetime()))
		}
		if change.State == api.Stale {
			e.Revision, e.Votes, e.Approvers = e.Revision+1, nil, max(e.Approvers, 1)
			e.SetPreview(change.Preview, change.Effect)
		}
		record := e.record(audit.Proposal)
		record.Revision, record.Preview = e.Revision, e.PreviewHash
		tx.Record(record)
		return nil
	})
	return err
}
