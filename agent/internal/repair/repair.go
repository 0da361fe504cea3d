// Package repair rebuilds a node's damaged database, and looks after what that sets aside.
package repair

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

const (
	// DatabaseFile is in the node's home.
	DatabaseFile = "hutch.db"
	// repairKey has a Note from a repair until the next start has acted on it.
	repairKey = "repair"
)

// Note tells the next start what a repair has lost.
type Note struct {
	Cause  string `json:"cause"`
	Folder string `json:"folder"`
	// Forgot is set unless only audit records were lost. The node may then have done more than it knows.
	Forgot      bool  `json:"forgot"`
	LostRecords int64 `json:"lost_records"`
}

// PendingNote returns the note that no start has acted on yet, or nil.
func PendingNote(db *audit.DB) (note *Note, err error) {
	if err = db.View(func(tx *bolt.Tx) error { return store.Meta.Get(tx, repairKey, &note) }); errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return note, err
}

// ClearNote is for the commit that acts on the note.
func ClearNote(tx *bolt.Tx) error { return store.Meta.In(tx).Delete([]byte(repairKey)) }

// Database replaces a database that is damaged or outdated by what can be read of it, and keeps the old file.
// If anything was lost it first calls newAddress, so that no command of the fleet's which the node has forgotten can act again.
// No node may be using the folder. A crash leaves the old database in place, or the new one.
func Database(dir home.Dir, newAddress func() error) error {
	err := rebuild(dir, newAddress)
	if errors.Is(err, syscall.ENOSPC) { // a node that cannot start has no use for its caches
		_ = os.RemoveAll(dir.Path("templates"))
		dropDamaged(dir, 0)
		err = rebuild(dir, newAddress)
	}
	return err
}

func rebuild(dir home.Dir, newAddress func() error) error {
	staging, err := os.MkdirTemp(string(dir), durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	fresh := filepath.Join(staging, DatabaseFile)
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
		if err := newAddress(); err != nil {
			return err
		}
	}
	return install(dir, fresh, note.Folder)
}

// salvage fills db from the folder's database, and leaves a note in it for the next start.
func salvage(dir home.Dir, db *bolt.DB) (note Note, err error) {
	path := dir.Path(DatabaseFile)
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
		var unfinished Note // of an earlier repair, after which the node never started
		_ = store.Meta.Get(tx, repairKey, &unfinished)
		note.Forgot = note.Forgot || unfinished.Forgot
		if holedOutsideLog {
			if err := taskstore.Reindex(tx); err != nil {
				return err
			}
		}
		return store.Meta.Put(tx, repairKey, note)
	})
}

// install puts the fresh database in place. The signed head goes last: until then, a start finds the database outdated and repairs it again.
func install(dir home.Dir, fresh, folder string) error {
	dropDamaged(dir, keptDamaged-1)
	if err := durable.Mkdir(dir.Path(folder)); err != nil {
		return err
	}
	if err := os.Link(dir.Path(DatabaseFile), dir.Path(folder, DatabaseFile)); err != nil {
		return err
	}
	if err := errors.Join(durable.Sync(dir.Path(folder)), os.Rename(fresh, dir.Path(DatabaseFile)), durable.Sync(string(dir))); err != nil {
		return err
	}
	if err := os.Rename(dir.Path(audit.HeadFile), dir.Path(folder, audit.HeadFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return durable.Sync(string(dir))
}
