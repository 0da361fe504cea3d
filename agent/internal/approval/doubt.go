package approval

import (
	"fmt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
)

// MarkAllUnknown turns every open proposal Unknown, in a book that has been put back to an earlier state.
// It raises their revisions, so that no decision which was made before holds. It returns how many there are.
// The cause says where they were found, as in "in the backup".
func (b *Store) MarkAllUnknown(cause string) (int, error) {
	open, err := b.Unsettled()
	if err != nil {
		return 0, err
	}
	for _, listed := range open {
		if _, err := b.update(listed.ID, func(e *Entry, tx *audit.Tx) error {
			e.Reason = fmt.Sprintf("it was %s %s; find out whether it was done, then use hutch settle %s", e.State, cause, e.ID)
			e.State, e.Sending, e.Revision, e.Votes = api.Unknown, false, e.Revision+1, nil
			record := e.record(audit.Proposal)
			record.Revision = e.Revision
			tx.Record(record)
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return len(open), nil
}
