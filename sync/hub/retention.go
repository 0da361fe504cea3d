package hub

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/report"
)

// expire removes, each hour, what is past keeping. Audit logs stay.
func (h *Hub) expire(ctx context.Context) {
	var swept time.Time
	for ticker := time.Tick(time.Hour); ctx.Err() == nil; {
		if needed, err := h.Commands.pushedBlobs(); err == nil { // or nothing is known to be spare
			h.Desired.addBlobs(needed)
			h.Blobs.dropOld(needed)
		}
		for more := h.Keep > 0; more && ctx.Err() == nil; {
			if err := h.db.commit(func(tx *bolt.Tx) (err error) {
				more, err = dropEnded(tx, time.Now().Add(-h.Keep))
				return err
			}); err != nil {
				slog.Error("remove old tasks", "error", err)
				break
			}
		}
		if h.Keep > 0 && time.Since(swept) >= 24*time.Hour {
			swept = time.Now()
			if err := dropStrayFiles(h.db, swept.Add(-h.Keep)); err != nil {
				slog.Error("remove old files", "error", err)
			}
		}
		select {
		case <-ticker:
		case <-ctx.Done():
		}
	}
}

func dropEnded(tx *bolt.Tx, before time.Time) (more bool, err error) {
	oldTasks, tasksErr := taskTable.dropOld(tx, before)
	oldProposals, proposalsErr := proposalTable.dropOld(tx, before)
	oldCommands, err := commandTable.dropOld(tx, before)
	for _, r := range oldTasks {
		key := r.Key
		err = errors.Join(err, dropFile(tx, fileName(report.KindLog, key)), dropFile(tx, fileName(report.KindOutputs, key)))
		err = errors.Join(err, dropPrefix(tx, proposed, key+"\n"))
	}
	for _, r := range oldProposals {
		key := r.Key
		err = errors.Join(err, proposed.In(tx).Delete(numbered(keyOf(r.Value.Task, addressIn(key)), r.Number)))
		err = errors.Join(err, dropFile(tx, fileName(report.KindBody, key)), dropPrefix(tx, decisions, key+"\n"))
	}
	more, eventsErr := dropOldEvents(tx, before)
	return more || len(oldTasks)+len(oldProposals)+len(oldCommands) > 0, errors.Join(err, tasksErr, proposalsErr, eventsErr)
}

// dropStrayFiles removes the files that have not grown since a time, and belong to no task or proposal. They would count to a quota for ever.
func dropStrayFiles(db *database, before time.Time) error {
	owners := map[report.Kind]store.Bucket{report.KindLog: taskTable.rows(), report.KindOutputs: taskTable.rows(), report.KindBody: proposalTable.rows()}
	isStray := func(tx *bolt.Tx, name string) bool {
		kind, key, _ := strings.Cut(name, "/")
		owner, owned := owners[report.Kind(kind)] // the others are documents that never became whole
		return (!owned || owner.In(tx).Get([]byte(key)) == nil) && fileOf(tx, name).Updated < before.Unix()
	}
	var strays []string
	err := db.View(func(tx *bolt.Tx) error {
		for name := range withPrefix(tx, files, "") {
			if len(strays) < maxScan && isStray(tx, string(name)) {
				strays = append(strays, string(name))
			}
		}
		return nil
	})
	for some := range slices.Chunk(strays, maxPage) {
		err = errors.Join(err, db.commit(func(tx *bolt.Tx) (err error) {
			for _, name := range some {
				if isStray(tx, name) {
					err = errors.Join(err, dropFile(tx, name))
				}
			}
			return err
		}))
	}
	return err
}
