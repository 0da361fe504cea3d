// Package archive moves trees of files as tar streams, and distrusts the ones it reads.
package archive

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"
)

// Packer writes trees into one tar.
type Packer struct {
	// Skip, if set, leaves out a path, and all below it.
	Skip func(path string, isDir bool) (bool, error)
	// Overwrite applies MarkOverwrite to each entry.
	Overwrite bool
	// HardLinks stores further names of a file as links instead of copies.
	HardLinks bool
	// Undated gives each entry the same date and owner, and one of two modes, so that the same contents make the same tar.
	Undated bool

	tar    *tar.Writer
	firsts map[[2]uint64]string
}

// NewPacker starts a tar on w.
func NewPacker(w io.Writer) *Packer {
	return &Packer{tar: tar.NewWriter(w), firsts: map[[2]uint64]string{}}
}

// Add stores source under name; "." stores a folder's contents alone. Source
// itself is followed if it is a link, and no link below it is.
func (p *Packer) Add(source, name string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.WalkDir(source, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if p.Skip != nil {
			skip, err := p.Skip(file, entry.IsDir())
			if skip && err == nil && entry.IsDir() {
				return fs.SkipDir
			}
			if skip || err != nil {
				return err
			}
		}
		relative, _ := filepath.Rel(source, file)
		stored := path.Join(name, relative)
		if stored == "." || entry.Type()&fs.ModeSocket != 0 {
			return nil
		}
		return p.addOne(file, stored)
	})
}

func (p *Packer) addOne(file, name string) error {
	info, err := os.Lstat(file)
	if err != nil {
		return err
	}
	target, _ := os.Readlink(file)
	stat := info.Sys().(*syscall.Stat_t)
	header, err := tar.FileInfoHeader(nameless{info}, target)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	header.Name = name
	if p.Undated {
		header.ModTime, header.AccessTime, header.ChangeTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Time{}, time.Time{}
		header.Uid, header.Gid, header.Mode = 0, 0, 0o644|header.Mode>>6&1*0o111
	}
	if p.Overwrite {
		MarkOverwrite(header)
	}
	if p.HardLinks && header.Typeflag == tar.TypeReg && stat.Nlink > 1 {
		inode := [2]uint64{stat.Dev, stat.Ino}
		if first, seen := p.firsts[inode]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			p.firsts[inode] = name
		}
	}
	if err := p.tar.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := io.CopyN(p.tar, content, header.Size); err != nil {
		return fmt.Errorf("copy %s: %w", file, err)
	}
	return nil
}

// Close ends the tar, and leaves its writer open.
func (p *Packer) Close() error { return p.tar.Close() }

// nameless keeps the host's user and group names out of a tar.
type nameless struct{ fs.FileInfo }

func (nameless) Uname() (string, error) { return "", nil }
func (nameless) Gname() (string, error) { return "", nil }
