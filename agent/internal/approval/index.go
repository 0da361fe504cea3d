package approval

import (
	"errors"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
)

// Summary is an open proposal's row in the index. Listing these decodes no proposal, so it is quick however many there are.
type Summary struct {
	ID, Task string
	State    api.ProposalState
	Ready    bool // see Entry.Ready
}

func (e *Entry) row() string {
	row := e.ID + "/" + e.Task + "/" + string(e.State)
	if e.Ready() {
		row += "/ready"
	}
	return row
}

func parseRow(encoded []byte) (row Summary) {
	var rest, state string
	row.ID, rest, _ = strings.Cut(string(encoded), "/")
	row.Task, rest, _ = strings.Cut(rest, "/")
	state, _, row.Ready = strings.Cut(rest, "/")
	row.State = api.ProposalState(state)
	return row
}

func indexOpen(tx *bolt.Tx, e *Entry) error {
	return store.OpenProposals.Index(tx, e.Number, e.row(), e.State.Unsent() || e.State == api.Unknown)
}

func openRows(tx *bolt.Tx) (rows []Summary) {
	cursor := store.OpenProposals.In(tx).Cursor()
	for key, encoded := cursor.First(); key != nil; key, encoded = cursor.Next() {
		rows = append(rows, parseRow(encoded))
	}
	return rows
}

// ListOpen lists the proposals that are unsent or unknown, oldest first.
func (s *Store) ListOpen() (rows []Summary, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		rows = openRows(tx)
		return nil
	})
	return rows, err
}

// addStatesToRows migrates the index of open proposals from the first release, whose rows hold only an id.
func (s *Store) addStatesToRows() error {
	rows, err := s.ListOpen()
	var bare []string
	for _, row := range rows {
		if row.State == "" {
			bare = append(bare, row.ID)
		}
	}
	if err != nil || len(bare) == 0 {
		return err
	}
	return s.db.Commit(func(tx *audit.Tx) error {
		for _, id := range bare {
			e, err := load(tx.Tx, id)
			if err == nil {
				err = indexOpen(tx.Tx, e)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

var _ = store.Holds[Entry](store.Proposals)

// Reindex lists the proposals of a salvaged database anew, and returns the name of each one's task by its id.
// It leaves out their supersede keys: none of them will be sent.
func Reindex(tx *bolt.Tx) (tasks map[string]string, err error) {
	last := store.ProposalOrder.In(tx).Sequence()
	for _, index := range []store.Bucket{store.ProposalOrder, store.OpenProposals, store.Writes, keyHolders} {
		err = errors.Join(err, index.Empty(tx))
	}
	tasks = map[string]string{}
	cursor := store.Proposals.In(tx).Cursor()
	for id, _ := cursor.First(); id != nil && err == nil; id, _ = cursor.Next() {
		var e *Entry
		if e, err = load(tx, string(id)); err != nil {
			break
		}
		last, tasks[e.Task] = max(last, e.Number), e.TaskName
		err = errors.Join(store.ProposalOrder.Index(tx, e.Number, e.ID, true), indexOpen(tx, e),
			store.Writes.In(tx).Put(writeKey(e.Task, e.Digest, e.Occurrence), []byte(e.ID)))
	}
	return tasks, errors.Join(err, store.ProposalOrder.In(tx).SetSequence(last))
}
