package archive

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Owner is who is to own unpacked files.
type Owner struct{ UID, GID int }

// Unpacker writes a tar's folders, files and links into a folder. Its zero value never writes through a link.
type Unpacker struct {
	// Rename takes the place of the first part of every path, unless it is "" or ".".
	Rename string
	// Owner gets what is made. If it is nil, the caller does.
	Owner *Owner
	// Skip, if set, leaves out an entry. It sees the name after Rename, and may peek at the content.
	Skip func(header *tar.Header, content *bufio.Reader) (bool, error)
	// AllowOverwrite obeys MarkOverwrite. A tar can then write anywhere, so it is only for one that is trusted.
	AllowOverwrite bool
}

// Unpack unpacks a tar with the default Unpacker.
func Unpack(from io.Reader, dir string, owner *Owner) error {
	return Unpacker{Owner: owner}.Unpack(from, dir)
}

// Unpack makes dir if it is missing.
func (u Unpacker) Unpack(from io.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	in := tar.NewReader(from)
	content := bufio.NewReader(in)
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		content.Reset(in)
		if err := u.place(root, header, content); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
}

func (u Unpacker) place(root *os.Root, header *tar.Header, content *bufio.Reader) error {
	if u.Rename != "" && u.Rename != "." {
		_, rest, _ := strings.Cut(path.Clean(header.Name), "/")
		header.Name = path.Join(u.Rename, rest)
	}
	if u.Skip != nil {
		if skip, err := u.Skip(header, content); skip || err != nil {
			return err
		}
	}
	if u.AllowOverwrite && header.PAXRecords[overwriteRecord] != "" {
		return overwrite(root.Name(), header, content, u.Owner)
	}
	return unpackOne(root, header, content, u.Owner)
}

func unpackOne(root *os.Root, header *tar.Header, content io.Reader, owner *Owner) error {
	name, mode := path.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if header.Typeflag == tar.TypeDir {
		return makeDir(root, name, mode|0o700, owner)
	}
	if err := makeDir(root, path.Dir(name), 0o755, owner); err != nil {
		return err
	}
	// Removing first keeps an old link of either kind from being written through.
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var err error
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		if err = writeFile(root, name, mode, content); err == nil {
			err = root.Chtimes(name, header.ModTime, header.ModTime)
		}
	default:
		err = errors.New("not a file, folder or symbolic link")
	}
	if err != nil {
		return err
	}
	return owner.give(root, name)
}

func writeFile(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func makeDir(root *os.Root, name string, mode fs.FileMode, owner *Owner) error {
	if name == "." || name == "/" {
		return nil
	}
	if err := makeDir(root, path.Dir(name), 0o755, owner); err != nil {
		return err
	}
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := root.Mkdir(name, mode); err != nil {
			return err
		}
		return owner.give(root, name)
	case err == nil && !info.IsDir():
		return fmt.Errorf("%q is in the way, and is not a folder", name)
	}
	return err
}

func (o *Owner) give(root *os.Root, name string) error {
	if o == nil {
		return nil
	}
	return root.Lchown(name, o.UID, o.GID)
}
