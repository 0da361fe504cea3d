package hub

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/sync/report"
)

// expire removes, each hour, what is past keeping. Audit logs stay.
func (h *Hub) expire(ctx context.Context) {
	for ticker := time.Tick(time.Hour); ctx.Err() == nil; {
		h.dropOldBlobs()
		for more := h.Keep > 0; more && ctx.Err() == nil; {
			if err := h.commit(func(tx *bolt.Tx) (err error) {
				more, err = dropEnded(tx, time.Now().Add(-h.Keep))
				return err
			}); err != nil {
				slog.Error("remove old tasks", "error", err)
				break
			}
		}
		select {
		case <-ticker:
		case <-ctx.Done():
		}
	}
}

// dropOldBlobs removes the data that no command waits for, unless it is that of a node's image or model.
func (h *Hub) dropOldBlobs() {
	pushed, err := h.pushedBlobs()
	if err != nil {
		slog.Error("remove old data", "error", err)
		return
	}
	blobs, _ := os.ReadDir(h.dir.Path("blobs"))
	for _, blob := range blobs {
		if info, err := blob.Info(); err == nil && time.Since(info.ModTime()) > 24*time.Hour && !pushed[blob.Name()] {
			_ = os.Remove(h.blobPath(blob.Name()))
		}
	}
}

func dropEnded(tx *bolt.Tx, before time.Time) (more bool, err error) {
	oldTasks, tasksErr := tasks.dropOld(tx, before)
	oldProposals, proposalsErr := proposals.dropOld(tx, before)
	oldCommands, err := commands.dropOld(tx, before)
	for _, key := range oldTasks {
		err = errors.Join(err, dropFile(tx, fileName(report.KindLog, key)), dropFile(tx, fileName(report.KindOutputs, key)), dropPrefix(tx, proposed, key+"\n"))
	}
	for _, key := range oldProposals {
		err = errors.Join(err, dropFile(tx, fileName(report.KindBody, key)))
	}
	return len(oldTasks)+len(oldProposals)+len(oldCommands) > 0, errors.Join(err, tasksErr, proposalsErr)
}
