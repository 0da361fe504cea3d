// Package archive moves trees of files as tar streams, and distrusts the ones it reads.
package archive

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"
)

// Packer writes trees into one tar. It passes over sockets, and over files that are removed while it walks.
type Packer struct {
	// Skip, if set, leaves out a path, and all below it. It is called in the order of the walk.
	Skip func(path string, entry fs.DirEntry) (bool, error)
	// Overwrite applies MarkOverwrite to each entry.
	Overwrite bool
	// HardLinks stores further names of a file as links instead of copies.
	HardLinks bool
	// Attributes stores extended attributes too.
	Attributes bool
	// Undated gives each entry the same date and owner, and one of two modes, so that the same contents make the same tar.
	Undated bool
	// Edit, if set, may change an entry's owner and attributes before it is stored.
	Edit func(*tar.Header)

	tar    *tar.Writer
	firsts map[[2]uint64]string
	buffer []byte
}

// NewPacker starts a tar on w.
func NewPacker(w io.Writer) *Packer {
	return &Packer{tar: tar.NewWriter(w), firsts: map[[2]uint64]string{}, buffer: make([]byte, 32<<10)}
}

// Add stores source under name; "." stores a folder's contents alone. Source
// itself is followed if it is a link, and no link below it is.
func (p *Packer) Add(source, name string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return p.addTree(source, name)
}

func (p *Packer) addTree(source, name string) error {
	return filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return ignoreVanished(err)
		}
		relative, _ := filepath.Rel(source, file)
		return p.addUnlessSkipped(file, path.Join(name, relative), entry)
	})
}

// addUnlessSkipped returns what a walk expects of its callback.
func (p *Packer) addUnlessSkipped(file, name string, entry fs.DirEntry) error {
	if p.Skip != nil {
		skip, err := p.Skip(file, entry)
		if skip && err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		if skip || err != nil {
			return err
		}
	}
	if name == "." || entry.Type()&fs.ModeSocket != 0 {
		return nil
	}
	return ignoreVanished(p.addOne(file, name, entry))
}

// ignoreVanished lets a walk go on past what an editor or a build has just removed.
func ignoreVanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (p *Packer) addOne(file, name string, entry fs.DirEntry) error {
	if !entry.Type().IsRegular() {
		info, err := os.Lstat(file)
		if err != nil {
			return err
		}
		_, err = p.addHeader(file, name, info)
		return err
	}
	// The size is that of the open file, since an editor may put another in its place.
	content, err := os.OpenFile(file, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	info, err := content.Stat()
	if err != nil {
		return err
	}
	size, err := p.addHeader(file, name, info)
	if err != nil {
		return err
	}
	copied, err := io.CopyBuffer(p.tar, io.LimitReader(content, size), p.buffer)
	if err == nil && copied < size {
		err = errors.New("it was cut short meanwhile (try again)")
	}
	if err != nil {
		return fmt.Errorf("copy %s: %w", file, err)
	}
	return nil
}

// addHeader returns how many bytes must follow.
func (p *Packer) addHeader(file, name string, info fs.FileInfo) (size int64, err error) {
	var target string
	if info.Mode().Type() == fs.ModeSymlink {
		if target, err = os.Readlink(file); err != nil {
			return 0, err
		}
	}
	header, err := tar.FileInfoHeader(nameless{info}, target)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", file, err)
	}
	// The tar would round a time up, and Python would then take its bytecode for stale.
	header.Name, header.ModTime = name, header.ModTime.Truncate(time.Second)
	if p.Undated {
		header.ModTime, header.AccessTime, header.ChangeTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Time{}, time.Time{}
		header.Uid, header.Gid, header.Mode = 0, 0, 0o644|header.Mode>>6&1*0o111
	}
	if p.Overwrite {
		MarkOverwrite(header)
	}
	if p.Attributes {
		if err := addAttributes(header, file); err != nil {
			return 0, fmt.Errorf("the attributes of %s: %w", file, err)
		}
	}
	if p.Edit != nil {
		p.Edit(header)
	}
	if stat := info.Sys().(*syscall.Stat_t); p.HardLinks && header.Typeflag == tar.TypeReg && stat.Nlink > 1 {
		inode := [2]uint64{stat.Dev, stat.Ino}
		if first, seen := p.firsts[inode]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			p.firsts[inode] = name
		}
	}
	return header.Size, p.tar.WriteHeader(header)
}

// Close ends the tar, and leaves its writer open.
func (p *Packer) Close() error { return p.tar.Close() }

// nameless keeps the host's user and group names out of a tar.
type nameless struct{ fs.FileInfo }

func (nameless) Uname() (string, error) { return "", nil }
func (nameless) Gname() (string, error) { return "", nil }
