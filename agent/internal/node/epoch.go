package node

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/notice"
	"github.com/hutch/hutch/agent/internal/repair"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

// Epoch counts what a restore has stopped from going on by itself.
type Epoch struct{ Tasks, Proposals, Schedules int }

// NewEpoch changes an unpacked backup in dir. The node may have done anything since that was taken, so
// its live tasks end, its open proposals turn unknown, its standing decisions end, and what its schedules write needs a person.
func NewEpoch(dir home.Dir, taken time.Time) (epoch Epoch, err error) {
	n, err := assemble(Setup{Home: dir, Config: config.NewFile(dir.Config())}, nil, nil) // nothing here needs a VM, a hub, a secret or an image
	if err != nil {
		return epoch, err
	}
	defer func() { err = errors.Join(err, n.DB.Close(), n.file.Close()) }()
	detail := "from a backup of " + taken.Format(time.RFC3339) + "; what the node did after that is not in this log"
	entry := audit.Record{Kind: audit.Node, State: "restored", Detail: detail}
	if err := errors.Join(n.Tasks.BuildIndexes(), n.DB.Append(entry)); err != nil {
		return epoch, err
	}
	return n.beginEpoch("in the backup that the node was restored from", "the node was restored from a backup")
}

// beginEpoch stops everything that could repeat what the node has forgotten. After a crash it can be called again.
func (n *Node) beginEpoch(foundIn, cause string) (epoch Epoch, err error) {
	if epoch.Schedules, err = n.Schedules.MarkRestored(); err != nil {
		return epoch, err
	}
	if err := n.Proposals.Standing.EndAll(cause); err != nil {
		return epoch, err
	}
	if epoch.Proposals, err = n.Proposals.MarkAllUnknown(foundIn); err != nil {
		return epoch, err
	}
	var live []string
	if err := n.Tasks.Each(store.LiveTasks, func(r *taskstore.Record) bool {
		live = append(live, r.ID)
		return true
	}); err != nil {
		return epoch, err
	}
	for _, id := range live {
		h, err := n.Tasks.Get(id)
		if err == nil {
			err = h.End(api.Failed, api.ExitHutch, cause+", and does not know how far this task got", "")
		}
		if err != nil {
			return epoch, err
		}
		epoch.Tasks++
	}
	return epoch, nil
}

// finishRepair acts on the note that a repair has left, if there is one, and passes it on to strays.
func (n *Node) finishRepair(strays *repair.Strays) error {
	note, err := repair.PendingNote(n.DB)
	if note == nil || err != nil {
		return err
	}
	strays.Note = note
	cause := strings.ReplaceAll(note.Cause, string(n.Home)+"/", "")
	told := fmt.Sprintf("the node has repaired its database, and put the old one in %s: %s", note.Folder, cause)
	if note.LostRecords > 0 {
		told += fmt.Sprintf("; audit records that could not be read: %d", note.LostRecords)
	}
	if note.Forgot {
		epoch, err := n.beginEpoch("when the database was repaired", "the node has repaired its database")
		if err != nil {
			return err
		}
		told += fmt.Sprintf("; live tasks ended: %d; open writes now unknown: %d; schedules left, whose writes need a person: %d",
			epoch.Tasks, epoch.Proposals, epoch.Schedules)
	}
	return n.DB.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Node, State: "repaired", Detail: told})
		return errors.Join(notice.Post(tx, "repair", told), repair.ClearNote(tx.Tx))
	})
}
