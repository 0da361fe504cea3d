package node

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/link"
)

const (
	databaseFile = "hutch.db"
	// repairKey has a repairNote from the repair until the next start has acted on it.
	repairKey = "repair"
)

type repairNote struct {
	Cause  string `json:"cause"`
	Folder string `json:"folder"`
	// Forgot is set unless only audit records were lost. The node may then have done more than it knows.
	Forgot      bool  `json:"forgot"`
	LostRecords int64 `json:"lost_records"`
}

// Repair replaces a database that is damaged or outdated by what can be read of it, and keeps the old file.
// No node may be using the folder. A crash leaves the old database in place, or the new one.
func Repair(dir home.Dir) error {
	err := repair(dir)
	if errors.Is(err, syscall.ENOSPC) { // a node that cannot start has no use for its caches
		_ = os.RemoveAll(dir.Path("templates"))
		dropDamaged(dir, 0)
		err = repair(dir)
	}
	return err
}

func repair(dir home.Dir) error {
	staging, err := os.MkdirTemp(string(dir), durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	fresh := filepath.Join(staging, databaseFile)
	db, err := store.Create(fresh)
	if err != nil {
		return err
	}
	note, err := salvage(dir, db)
	if err := errors.Join(err, db.Sync(), db.Close()); err != nil {
		return err
	}
	slog.Error("the database is being replaced by what could be read of it", "cause", note.Cause, "kept_in", dir.Path(note.Folder))
	if note.Forgot || note.LostRecords > 0 {
		if err := newAddress(dir); err != nil {
			return err
		}
	}
	return install(dir, fresh, note.Folder)
}

// salvage fills db from the folder's database, and leaves a note in it for the next start.
func salvage(dir home.Dir, db *bolt.DB) (note repairNote, err error) {
	path := dir.Path(databaseFile)
	holed, err := store.Salvage(path, db)
	if err == nil {
		err = store.Prepare(db)
	}
	if err != nil {
		return note, err
	}
	damage, outdated := store.Check(path), audit.CheckCurrent(db, path)
	if damage == nil && outdated == nil {
		return note, errors.New("no damage was found in it")
	}
	note.Cause, note.Folder = cmp.Or(damage, outdated).Error(), nextDamagedFolder(dir)
	holedOutsideLog := slices.ContainsFunc(holed, func(b store.Bucket) bool { return b != store.Records && b != store.Hashes })
	note.Forgot = outdated != nil || holedOutsideLog
	if note.LostRecords, err = audit.Rebuild(db); err != nil {
		return note, err
	}
	return note, db.Update(func(tx *bolt.Tx) error {
		var unfinished repairNote // of an earlier repair, after which the node never started
		_ = store.Meta.Get(tx, repairKey, &unfinished)
		note.Forgot = note.Forgot || unfinished.Forgot
		if holedOutsideLog {
			if err := reindex(tx); err != nil {
				return err
			}
		}
		return store.Meta.Put(tx, repairKey, note)
	})
}

// newAddress makes sure that no command which the node has forgotten can act again, and gives the hub a new copy of the log.
func newAddress(dir home.Dir) error {
	_, err := link.NewEpoch(dir)
	if _, diskFailed := errors.AsType[syscall.Errno](err); err == nil || diskFailed {
		return err
	}
	slog.Error("the node leaves its fleet, and needs a new token", "error", err)
	return link.Forget(dir)
}

// install puts the fresh database in place. The head goes last: until it has, a start finds the database outdated and repairs it again.
func install(dir home.Dir, fresh, folder string) error {
	dropDamaged(dir, keptDamaged-1)
	if err := durable.Mkdir(dir.Path(folder)); err != nil {
		return err
	}
	if err := os.Link(dir.Path(databaseFile), dir.Path(folder, databaseFile)); err != nil {
		return err
	}
	if err := errors.Join(durable.Sync(dir.Path(folder)), os.Rename(fresh, dir.Path(databaseFile)), durable.Sync(string(dir))); err != nil {
		return err
	}
	if err := os.Rename(dir.Path(audit.HeadFile), dir.Path(folder, audit.HeadFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Sync(string(dir))
}

// finishRepair acts on the note of a repair, before any task runs or any write is sent.
func (n *Node) finishRepair() error {
	var note repairNote
	if err := n.DB.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, repairKey, &note) }); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	n.repaired = note.Folder
	told := fmt.Sprintf("the node has repaired its database, and put the old one in %s: %s", note.Folder, strings.ReplaceAll(note.Cause, string(n.home)+"/", ""))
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
		return errors.Join(postNotice(tx, "repair", told), store.Meta.In(tx.Tx).Delete([]byte(repairKey)))
	})
}
