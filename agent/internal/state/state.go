// Package state keeps what tasks leave in /state, as tar files that never change.
package state

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
)

// Dir holds the versions of all states.
type Dir string

// Version is one content of /state. The zero Version is an empty one that has no file.
type Version struct {
	File   string `json:"file"`
	Digest string `json:"digest"` // SHA-256 of the file
}

// ErrDamaged is for a Version whose file is lost or altered.
var ErrDamaged = errors.New("is missing or damaged")

// entryRoom is allowed beside the files' bytes for what their entries cost: enough for 4,000.
const entryRoom = 16 << 20

// Path is the file of a version.
func (d Dir) Path(v Version) string { return filepath.Join(string(d), v.File) }

// Open returns a version's tar, once it has checked all of it.
func (d Dir) Open(v Version) (*os.File, error) {
	file, err := os.Open(d.Path(v))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s %w", d.Path(v), ErrDamaged)
	}
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	if _, err = io.Copy(hash, file); err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != v.Digest {
		err = fmt.Errorf("%s %w", d.Path(v), ErrDamaged)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Write stores a guest's tar as a new version, or fails with archive.ErrTooLarge
// if its files pass limit. If it equals old, Write writes nothing and returns old.
func (d Dir) Write(guest io.Reader, old Version, limit int64, dropped func(name, why string)) (Version, error) {
	if err := durable.Mkdir(string(d)); err != nil {
		return Version{}, err
	}
	out := &fork{dir: string(d)}
	if old.File != "" {
		out.old, _ = os.Open(d.Path(old)) // without it, all is written
	}
	defer out.close()
	sifted, sifter := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := archive.Sift(sifter, guest, limit+max(limit, entryRoom), dropped)
		sifter.CloseWithError(err)
	}()
	hash := sha256.New()
	err := repack(io.MultiWriter(out, hash), sifted, limit)
	sifted.Close()
	<-done
	if err != nil {
		return Version{}, err
	}
	v := Version{File: store.NewID() + ".tar", Digest: fmt.Sprintf("%x", hash.Sum(nil))}
	if out.file == nil && v.Digest == old.Digest {
		return old, nil
	}
	if err := out.diverge(); err != nil {
		return Version{}, err
	}
	return v, out.file.Commit(d.Path(v))
}

// Remove deletes a version.
func (d Dir) Remove(v Version) {
	if v.File != "" {
		_ = os.Remove(d.Path(v))
	}
}

// repack drops the dates that unpacking does not restore, so that a state which is left alone comes back the same.
func repack(to io.Writer, from io.Reader, limit int64) error {
	for in, out := tar.NewReader(from), tar.NewWriter(to); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		}
		if err != nil {
			return err
		}
		if limit -= header.Size; limit < 0 {
			return archive.ErrTooLarge
		}
		if header.Typeflag != tar.TypeReg {
			header.ModTime = time.Unix(0, 0)
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}

// fork writes a file only from the moment that its content differs from the old one's.
type fork struct {
	dir  string
	old  *os.File // may be nil
	same int64
	file *durable.File
}

func (f *fork) Write(p []byte) (int, error) {
	if f.file == nil && f.old != nil {
		known := make([]byte, len(p))
		if n, _ := f.old.ReadAt(known, f.same); bytes.Equal(known[:n], p) {
			f.same += int64(n)
			return n, nil
		}
	}
	if err := f.diverge(); err != nil {
		return 0, err
	}
	return f.file.Write(p)
}

func (f *fork) diverge() (err error) {
	if f.file != nil {
		return nil
	}
	if f.file, err = durable.Create(f.dir); err == nil && f.same > 0 {
		_, err = io.CopyN(f.file, f.old, f.same)
	}
	return err
}

func (f *fork) close() {
	if f.old != nil {
		f.old.Close()
	}
	if f.file != nil {
		f.file.Discard()
	}
}
