package node

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
)

// sweepStrays clears away the files of tasks and proposals that the database lacks, as a crash or a repair leaves them.
func (n *Node) sweepStrays() error {
	if !n.DB.Crashed() && n.repaired == "" {
		return nil
	}
	strays, err := n.Proposals.Strays()
	if err != nil {
		return err
	}
	folders, _ := os.ReadDir(n.home.Path("tasks"))
	if err := n.DB.View(func(tx *bolt.Tx) error {
		for _, folder := range folders {
			if !strings.HasPrefix(folder.Name(), ".") && folder.Name() != "lost+found" && store.Tasks.In(tx).Get([]byte(folder.Name())) == nil {
				strays = append(strays, n.dir(folder.Name()))
			}
			store.LimitMappedPages(tx)
		}
		return store.LiveTasks.In(tx).ForEach(func(_, id []byte) error {
			durable.Sweep(n.dir(string(id)))
			return nil
		})
	}); err != nil {
		return err
	}
	for _, path := range strays {
		n.discard(path)
	}
	return nil
}

// sweep clears away the files in dir that are not to be kept.
func (n *Node) sweep(dir string, keep map[string]bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !keep[entry.Name()] {
			n.discard(filepath.Join(dir, entry.Name()))
		}
	}
}

// discard removes a stray. After a repair it may be all that is left of some work, so it joins the old database instead.
func (n *Node) discard(path string) {
	if n.repaired == "" {
		_ = os.RemoveAll(path)
		return
	}
	aside := n.home.Path(n.repaired, filepath.Base(filepath.Dir(path)))
	if err := errors.Join(os.MkdirAll(aside, 0o700), os.Rename(path, filepath.Join(aside, filepath.Base(path)))); err != nil {
		slog.Warn("set aside a file that the database has lost", "error", err)
	}
}
