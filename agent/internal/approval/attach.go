package approval

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

const (
	maxListed = 16  // names, per task
	maxKept   = 256 // files, per task
	maxName   = 128
)

// ErrTooLarge refuses an attachment past the task's limit.
var ErrTooLarge = errors.New("no room for the attachment")

var attachments = store.Holds[taskFiles](store.Declare("attachments")) // by task id

// taskFiles is the stored list of a task's attachments.
type taskFiles struct {
	Listed []api.Attachment `json:"listed"` // what its next proposal shows
	// Kept has the size of every file by digest. One whose name was reused stays, for earlier proposals.
	Kept map[string]int64 `json:"kept"`
}

func loadTaskFiles(tx *bolt.Tx, task string) (taskFiles, error) {
	files := taskFiles{Kept: map[string]int64{}}
	err := attachments.GetIfPresent(tx, task, &files)
	return files, err
}

func (s *Store) attachmentPath(task, digest string) string {
	return filepath.Join(s.dir, task+"."+digest+".attachment")
}

// CheckAttachmentName refuses a name that is not safe to show, or to save a file under.
func CheckAttachmentName(name string) error {
	printable := utf8.ValidString(name) && !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
	if name == "" || len(name) > maxName || name[0] == '.' || !printable || strings.ContainsAny(name, `/\"`) {
		return fmt.Errorf(`%q is not a name for an attachment (use up to %d printable bytes, with no /, \, " or leading dot)`,
			text.Clip(name, maxName), maxName)
	}
	return nil
}

// Attach stores a file for a task's later proposals to list, in place of any of the same
// name. All of the task's files together stay within limit. A nil error means that it is on disk.
func (s *Store) Attach(task, name string, content io.Reader, limit units.Size) (api.Attachment, error) {
	if err := CheckAttachmentName(name); err != nil {
		return api.Attachment{}, err
	}
	file, err := s.Spool()
	if err != nil {
		return api.Attachment{}, err
	}
	defer file.Discard()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(content, int64(limit)+1))
	if err == nil {
		err = file.Sync() // now, so that the commit below does not hold the database while it syncs
	}
	if err != nil {
		return api.Attachment{}, fmt.Errorf("store the attachment: %w", err)
	}
	a := api.Attachment{Name: name, Size: size, Digest: fmt.Sprintf("%x", hash.Sum(nil)), From: "task"}
	return a, s.db.Commit(func(tx *audit.Tx) error {
		files, err := loadTaskFiles(tx.Tx, task)
		if err != nil {
			return err
		}
		if err := files.add(a, limit); err != nil {
			return err
		}
		tx.Record(audit.Record{Kind: audit.Attach, Task: task, Digest: a.Digest, Received: &size, Detail: name})
		return errors.Join(attachments.Put(tx.Tx, task, files), file.Commit(s.attachmentPath(task, a.Digest)))
	})
}

func (files *taskFiles) add(a api.Attachment, limit units.Size) error {
	files.Listed = append(slices.DeleteFunc(files.Listed, func(old api.Attachment) bool { return old.Name == a.Name }), a)
	files.Kept[a.Digest] = a.Size
	var total int64
	for _, size := range files.Kept {
		total += size
	}
	switch {
	case total > int64(limit):
		return fmt.Errorf("%w: a task can attach %v in all (limits.attachments in hutch.yaml)", ErrTooLarge, limit)
	case len(files.Listed) > maxListed || len(files.Kept) > maxKept:
		return fmt.Errorf("%w: a task can attach %d files, under %d names", ErrTooLarge, maxKept, maxListed)
	}
	return nil
}

// Attachment opens one of the files that a proposal lists.
func (s *Store) Attachment(e *Entry, name string) (*os.File, error) {
	at := slices.IndexFunc(e.Attachments, func(a api.Attachment) bool { return a.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("attachment %q of proposal %s: %w", text.Clip(name, maxName), e.ID, store.ErrNotFound)
	}
	return os.Open(s.attachmentPath(e.Task, e.Attachments[at].Digest))
}

// forgetAttachments removes those of the tasks that are gone, whether or not they proposed anything.
func (s *Store) forgetAttachments(tx *audit.Tx) error {
	var gone []string
	err := attachments.In(tx.Tx).ForEach(func(task, _ []byte) error {
		if store.Tasks.In(tx.Tx).Get(task) == nil {
			gone = append(gone, string(task))
		}
		return nil
	})
	for _, task := range gone {
		files, readErr := loadTaskFiles(tx.Tx, task)
		err = errors.Join(err, readErr, attachments.In(tx.Tx).Delete([]byte(task)))
		tx.OnCommit(func() {
			for digest := range files.Kept {
				_ = os.Remove(s.attachmentPath(task, digest))
			}
		})
	}
	return err
}
