package repair

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

// Strays clears away files that the database does not know, as a crash or a repair leaves them.
type Strays struct {
	Home home.Dir
	Note *Note // nil unless the node is starting after a repair
}

// SweepTasks is for the files of tasks and proposals.
func (s *Strays) SweepTasks(db *audit.DB, tasks *taskstore.Store, proposals *approval.Store) error {
	if !db.Crashed() && s.Note == nil {
		return nil
	}
	strays, err := proposals.Strays()
	if err != nil {
		return err
	}
	folders, _ := os.ReadDir(s.Home.Path("tasks"))
	if err := db.View(func(tx *bolt.Tx) error {
		for _, folder := range folders {
			if !strings.HasPrefix(folder.Name(), ".") && folder.Name() != "lost+found" && store.Tasks.In(tx).Get([]byte(folder.Name())) == nil {
				strays = append(strays, tasks.Dir(folder.Name()))
			}
			store.LimitMappedPages(tx)
		}
		return store.LiveTasks.In(tx).ForEach(func(_, id []byte) error {
			durable.Sweep(tasks.Dir(string(id)))
			return nil
		})
	}); err != nil {
		return err
	}
	for _, path := range strays {
		s.discard(path)
	}
	return nil
}

// Sweep clears away the files in dir that are not to be kept.
func (s *Strays) Sweep(dir string, keep map[string]bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !keep[entry.Name()] {
			s.discard(filepath.Join(dir, entry.Name()))
		}
	}
}

// discard removes a stray. After a repair it may be all that is left of some work, so it joins the old database instead.
func (s *Strays) discard(path string) {
	if s.Note == nil {
		_ = os.RemoveAll(path)
		return
	}
	aside := s.Home.Path(s.Note.Folder, filepath.Base(filepath.Dir(path)))
	if err := errors.Join(os.MkdirAll(aside, 0o700), os.Rename(path, filepath.Join(aside, filepath.Base(path)))); err != nil {
		slog.Warn("set aside a file that the database has lost", "error", err)
	}
}
