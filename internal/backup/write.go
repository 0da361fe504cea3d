package backup

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
)

// Source is a node or a hub.
type Source struct {
	Kind Kind
	Dir  home.Dir
	// View reads the database of a node or hub that is running. Without it, Write takes the folder's lock and opens the database itself.
	View func(func(*bolt.Tx) error) error
	// Bulky adds images and models.
	Bulky bool
}

// Write writes a backup. After an error, what it has written lacks the sum, and so cannot be restored.
func (s Source) Write(to io.Writer) error {
	if s.View == nil {
		return s.writeStopped(to)
	}
	scratch, err := os.MkdirTemp(string(s.Dir), durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	manifest, _ := json.Marshal(Manifest{format, s.Kind, time.Now().UTC()})
	if err := s.snapshot(scratch); err != nil {
		return fmt.Errorf("copy the database, which takes as much free space again: %w", err)
	}
	sum, out := sha256.New(), bufio.NewWriterSize(to, 64<<10)
	w := writer{tar.NewWriter(io.MultiWriter(out, sum))}
	if err := w.add(manifestName, int64(len(manifest)), strings.NewReader(string(manifest))); err != nil {
		return err
	}
	if err := s.addAll(w, scratch); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	_, err = out.Write(tail(sum))
	return errors.Join(err, out.Flush())
}

func (s Source) writeStopped(to io.Writer) error {
	path := s.Dir.Path(layouts[s.Kind].database)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("no %s has run in %s (set HUTCH_HOME; --hub backs up a hub, and without it a node)", s.Kind, s.Dir)
	}
	lock, err := lockAsOwner(s.Kind, s.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := s.Dir.CheckRestored(); err != nil {
		return err
	}
	db, err := openUnchanged(path)
	if err != nil {
		return err
	}
	defer db.Close()
	s.View = db.View
	return s.Write(to)
}

func openUnchanged(path string) (*bolt.DB, error) {
	return store.OpenWith(path, []store.Bucket{store.Meta})
}

// checkDatabase reads every page in use.
func checkDatabase(path string) error {
	db, err := openUnchanged(path)
	if err != nil {
		return err
	}
	return errors.Join(store.Walk(db), db.Close())
}

// snapshot copies the database to the disk first, since a transaction that waited for a slow client would hold up commits.
func (s Source) snapshot(scratch string) error {
	parts := layouts[s.Kind]
	pin := func() (err error) {
		for _, folder := range parts.pinned {
			err = errors.Join(err, linkAll(s.Dir.Path(folder), filepath.Join(scratch, folder)))
		}
		return err
	}
	// Each file that the transaction names exists just before it begins or just after, so the folders are pinned at both times.
	if err := pin(); err != nil {
		return err
	}
	copied := filepath.Join(scratch, parts.database)
	if err := s.View(func(tx *bolt.Tx) error { return errors.Join(pin(), tx.CopyFile(copied, 0o600)) }); err != nil {
		return err
	}
	return checkDatabase(copied) // otherwise a damaged backup could take the place of a good one
}

func linkAll(from, to string) error {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = errors.Join(err, os.MkdirAll(to, 0o700))
	for _, entry := range entries {
		failure := os.Link(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		if !errors.Is(failure, fs.ErrExist) && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s Source) addAll(w writer, scratch string) error {
	parts := layouts[s.Kind]
	for _, name := range parts.files {
		if err := w.addFile(name, s.Dir.Path(name)); err != nil {
			return err
		}
	}
	if err := w.addConfig(filepath.Dir(s.Dir.Config())); err != nil {
		return err
	}
	if err := w.addTree(scratch, "."); err != nil {
		return err
	}
	folders := parts.folders
	if s.Bulky {
		folders = slices.Concat(folders, parts.bulky)
	}
	for _, folder := range folders {
		if err := w.addTree(string(s.Dir), folder); err != nil {
			return err
		}
	}
	return nil
}

type writer struct{ *tar.Writer }

func (w writer) add(name string, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size}); err != nil {
		return err
	}
	_, err := io.CopyN(w, content, size)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s shrank while it was being read: try again", name)
	}
	return err
}

// addFile passes over one that is not there, since files come and go while a node runs.
func (w writer) addFile(name, from string) error {
	file, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.add(name, info.Size(), file)
}

func (w writer) addConfig(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && isConfig(entry.Name()) && !entry.IsDir() {
			err = w.addFile(path.Join(configDir, entry.Name()), filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// addTree leaves out checkpoints, which are of no use without this host's templates.
func (w writer) addTree(root, folder string) error {
	return fs.WalkDir(os.DirFS(root), folder, func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		isChain, _ := path.Match("tasks/*/checkpoints", name)
		unfinished := strings.HasPrefix(path.Base(name), durable.TempPrefix)
		switch {
		case entry.IsDir() && (isChain || unfinished):
			return fs.SkipDir
		case entry.Type().IsRegular() && !unfinished:
			return w.addFile(name, filepath.Join(root, name))
		}
		return nil
	})
}
