package oci

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A folder is a bundle on disk, or else a root file system.
type folder string

func openFolder(dir, arch string) (*Source, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	if source, err := findSaved(folder(dir), arch); source != nil || err != nil {
		return source, err
	}
	return plainRoot("folder", dir, arch, layer{open: folder(dir).pack}), nil
}

func (f folder) size(name string) (int64, error) {
	name, err := memberName(name)
	if err != nil {
		return 0, err
	}
	info, err := os.Stat(filepath.Join(string(f), name))
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fs.ErrNotExist
	}
	return info.Size(), nil
}

func (f folder) open(name string) (io.ReadCloser, error) {
	if _, err := f.size(name); err != nil { // opening a FIFO would block
		return nil, err
	}
	return os.OpenInRoot(string(f), name)
}

// pack streams the folder as a tar. Closing the reader stops it.
func (f folder) pack() (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() {
		p := packer{root: string(f), tar: tar.NewWriter(w), firstName: map[fileID]string{}}
		err := filepath.WalkDir(p.root, p.add)
		if err == nil {
			err = p.tar.Close()
		}
		w.CloseWithError(err)
	}()
	return r, nil
}

type fileID struct{ device, inode uint64 }

type packer struct {
	root      string
	tar       *tar.Writer
	firstName map[fileID]string // of files with several
}

func (p *packer) add(path string, entry fs.DirEntry, err error) error {
	if err != nil || entry.Type() == fs.ModeSocket { // a tar cannot hold a socket
		return err
	}
	header, err := p.describe(path, entry)
	if err != nil {
		return err
	}
	if err := p.tar.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(p.tar, file, header.Size); err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	return nil
}

func (p *packer) describe(path string, entry fs.DirEntry) (*tar.Header, error) {
	info, err := entry.Info()
	if err != nil {
		return nil, err
	}
	var target string
	if entry.Type() == fs.ModeSymlink {
		if target, err = os.Readlink(path); err != nil {
			return nil, err
		}
	}
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return nil, err
	}
	if header.Name, err = filepath.Rel(p.root, path); err != nil {
		return nil, err
	}
	// Whoever builds a root without being root means their files to be root's.
	if header.Uid == os.Getuid() {
		header.Uid = 0
	}
	if header.Gid == os.Getgid() {
		header.Gid = 0
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink > 1 && !info.IsDir() {
		id := fileID{stat.Dev, stat.Ino}
		if first, seen := p.firstName[id]; seen {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			p.firstName[id] = header.Name
		}
	}
	return header, nil
}
