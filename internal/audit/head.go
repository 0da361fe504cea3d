package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
)

// HeadFile has the log's latest signed head. It is synced after each commit and before anything acts on that commit,
// so a database that does not reach it has forgotten something that the node did.
const HeadFile = "audit.checkpoint"

// ErrOutdated marks a database that is older than what the node last acknowledged.
var ErrOutdated = errors.New("is older than what the node last acknowledged")

// CheckCurrent returns ErrOutdated if db does not reach the head in the HeadFile beside path. db is the file at path, or a copy of it.
func CheckCurrent(db *bolt.DB, path string) error {
	dir := filepath.Dir(path)
	signed, _ := os.ReadFile(filepath.Join(dir, HeadFile))
	k, keyErr := loadKeys(dir, "", false)
	head, err := openSignedHead(string(signed), k.public)
	if keyErr != nil || err != nil {
		if !store.HasBothMetaPages(path) {
			return fmt.Errorf("%s %w, or may be: a meta page is damaged, and so is %s", path, ErrOutdated, HeadFile)
		}
		return nil
	}
	return store.Guard(path, func() error {
		return db.View(func(tx *bolt.Tx) error {
			if Size(tx) < head.N {
				return fmt.Errorf("%s %w: its log ends at record %d of %d", path, ErrOutdated, Size(tx), head.N)
			}
			if !reaches(tx, head, string(signed)) {
				return fmt.Errorf("%s %w: its log differs at or before record %d", path, ErrOutdated, head.N)
			}
			return nil
		})
	})
}

func reaches(tx *bolt.Tx, head tlog.Tree, signed string) bool {
	var own string
	_ = store.Meta.Get(tx, signedHeadKey, &own) // without it the hashes decide
	if own == signed || head.N <= prunedEdge(tx).Size {
		return true
	}
	root, err := tlog.TreeHash(head.N, hashesIn(tx))
	return err == nil && root == head.Hash
}

// headFile is written in place, which costs the flash one block and works on a full disk.
type headFile struct {
	file    *os.File
	written string
	latest  string // differs from written after a failed write
}

func openHead(dir string) (*headFile, error) {
	file, err := os.OpenFile(filepath.Join(dir, HeadFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &headFile{file: file}, durable.Sync(dir)
}

func (h *headFile) write(signed string) error {
	h.latest = signed
	if signed == h.written {
		return nil
	}
	_, err := h.file.WriteAt([]byte(signed), 0)
	if err == nil && len(signed) != len(h.written) {
		err = h.file.Truncate(int64(len(signed)))
	}
	if err == nil {
		err = unix.Fdatasync(int(h.file.Fd()))
	}
	if err == nil {
		h.written = signed
	}
	return err
}

// SyncHead returns nil once the head of the last commit is on disk. Call it before doing what must never be done twice:
// Commit succeeds without the head, and the loss of that commit would then go unnoticed.
func (l *DB) SyncHead() error {
	l.committing.Lock()
	defer l.committing.Unlock()
	return unwritable(l.head.write(l.head.latest))
}
