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
func (b *Store) SpaceOf(task string) (total int64) {
	var paths []string
	_ = b.log.View(func(tx *bolt.Tx) error {
		cursor, prefix := store.Writes.In(tx).Cursor(), []byte(task+"/")
		for key, id := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, id = cursor.Next() {
			paths = append(paths, b.bodyPath(string(id)), b.replyPath(string(id)))
		}
		files, err := attachedTo(tx, task)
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
func (b *Store) DropFiles(tx *bolt.Tx, task string) {
	cursor, prefix := store.Writes.In(tx).Cursor(), []byte(task+"/")
	for key, row := cursor.Seek(prefix); bytes.HasPrefix(key, prefix); key, row = cursor.Next() {
		id := string(row)
		tx.OnCommit(func() { b.removeFiles(id) })
	}
}

func (b *Store) removeFiles(id string) {
	_ = os.Remove(b.bodyPath(id))
	_ = os.Remove(b.replyPath(id))
}

// Strays returns the files that no proposal or task refers to, as a crash can leave them. Nothing may be proposed meanwhile.
func (b *Store) Strays() (paths []string, err error) {
	files, err := os.ReadDir(b.dir)
	if err != nil {
		return nil, err
	}
	err = b.log.View(func(tx *bolt.Tx) error {
		for _, file := range files {
			id, kind, _ := strings.Cut(file.Name(), ".")
			owners := store.Proposals
			if strings.HasSuffix(kind, "attachment") {
				owners = attachments
			}
			if !file.IsDir() && owners.In(tx).Get([]byte(id)) == nil {
				paths = append(paths, filepath.Join(b.dir, file.Name()))
			}
			store.LimitMappedPages(tx)
		}
		return nil
	})
	return paths, err
}
