package archive

import (
	"archive/tar"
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

// Unpack writes a tar's folders, files and links into dir, and never through a
// link. With a nil owner they belong to the caller.
func Unpack(from io.Reader, dir string, owner *Owner) error { return UnpackAs(from, dir, ".", owner) }

// UnpackAs is Unpack with name in place of the first part of every path, unless it is ".".
func UnpackAs(from io.Reader, dir, name string, owner *Owner) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for in := tar.NewReader(from); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if name != "." {
			_, rest, _ := strings.Cut(path.Clean(header.Name), "/")
			header.Name = path.Join(name, rest)
		}
		if err := unpackOne(root, header, in, owner); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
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
