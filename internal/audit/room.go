package audit

import (
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
)

// Reserve is the space that is set aside past the end of the database. On a full disk new work is refused,
// and this keeps starts, decisions, the ends of tasks and pruning going.
const Reserve = 8 << 20

// Watcher is how a node accounts for its log. Neither function may commit.
type Watcher struct {
	// Recorded is told of each record of a task, with about the space that it takes.
	Recorded func(task string, bytes int64)
	// Room says why a log that takes so much space can take no new work, or returns nil.
	Room func(bytes int64) error
}

// Watch sets the log's one watcher.
func (l *DB) Watch(w Watcher) {
	l.watcher.Store(&w)
	_ = l.checkRoom() // Err reports it
}

// Bytes is how much of the database is in use.
func (l *DB) Bytes() int64 { return l.extent.Load() - int64(l.db.Stats().FreeAlloc) }

// checkRoom tops up the reserve and asks the watcher. Admit fails until both succeed.
func (l *DB) checkRoom() error {
	err := l.keepReserve()
	if watcher := l.watcher.Load(); watcher != nil {
		if full := watcher.Room(l.Bytes()); full != nil {
			err = full
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noRoom = err
	return err
}

func (l *DB) keepReserve() error {
	const step = 1 << 20
	wanted := l.extent.Load() + Reserve
	if l.allocated.Load() >= wanted {
		return nil
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(durable.Allocate(file, wanted+step), file.Close())
	}
	if err != nil {
		return fmt.Errorf("the audit log is down to its reserve, so no new work is taken (free some space on the node's disk): %w", err)
	}
	l.allocated.Store(wanted + step)
	return nil
}

// noteExtent is called after a commit.
func (l *DB) noteExtent() {
	_ = l.db.View(func(tx *bolt.Tx) error {
		l.extent.Store(tx.Size())
		return nil
	})
}
