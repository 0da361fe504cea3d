package approval

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
)

// SpaceOf adds up the bodies, replies and attachments of a task's proposals, as far as they can be read.
func (s *Store) SpaceOf(task string) (total int64) {
	var paths []string
	_ = s.db.View(func(tx *bolt.Tx) error {
		for _, row := range taskRows(tx, task) {
			paths = append(paths, s.bodyPath(row.ID), s.replyPath(row.ID))
		}
		files, err := loadTaskFiles(tx, task)
		for _, size := range files.Kept {
			total += size
		}
		return err
	})
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

// DropFiles removes the bodies and replies of a task's proposals, which must all be over, once tx is committed.
func (s *Store) DropFiles(tx *bolt.Tx, task string) {
	for _, row := range taskRows(tx, task) {
		tx.OnCommit(func() { s.removeFiles(row.ID) })
	}
}

// taskRows lists a task's proposals, with their ids alone.
func taskRows(tx *bolt.Tx, task string) (rows []Summary) {
	cursor, prefix := store.Writes.In(tx).Cursor(), []byte(task+"/")
	for key, id := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, id = cursor.Next() {
		rows = append(rows, parseRow(id))
	}
	return rows
}

func (s *Store) removeFiles(id string) {
	_ = os.Remove(s.bodyPath(id))
	_ = os.Remove(s.replyPath(id))
}

// Strays returns the files that no proposal or task refers to, as a crash can leave them. Nothing may be proposed meanwhile.
func (s *Store) Strays() (paths []string, err error) {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	err = s.db.View(func(tx *bolt.Tx) error {
		for _, file := range files {
			id, kind, _ := strings.Cut(file.Name(), ".")
			owners := store.Proposals
			if strings.HasSuffix(kind, "attachment") {
				owners = attachments
			}
			if !file.IsDir() && owners.In(tx).Get([]byte(id)) == nil {
				paths = append(paths, filepath.Join(s.dir, file.Name()))
			}
			store.LimitMappedPages(tx)
		}
		return nil
	})
	return paths, err
}
