package changes

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/archive"
)

// folder is a project on the host. Its root keeps every call inside it, and its methods follow no link.
type folder struct{ *os.Root }

// other is the ID of what git cannot hold, such as a named pipe.
const other ID = "other"

// identify returns what name holds. A folder, or a name below a link, holds no file.
func (f folder) identify(name string) (ID, error) {
	if anyAbove(name, f.isFile) {
		return None, nil
	}
	info, err := f.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.IsDir():
		return None, nil
	case err != nil:
		return "", err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := f.Readlink(name)
		if err != nil {
			return "", err
		}
		return linkTo(target).id()
	case !info.Mode().IsRegular():
		return other, nil
	}
	file, err := f.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return identify(fileMode(int64(info.Mode())), info.Size(), file)
}

// isFile reports whether name is anything but a folder.
func (f folder) isFile(name string) bool {
	info, err := f.Lstat(name)
	return err == nil && !info.IsDir()
}

// inTheWay reports whether a file that is to stay lies above name, or below it.
func (f folder) inTheWay(name string, deleting map[string]bool) bool {
	for dir := range foldersAbove(name) {
		if f.isFile(dir) {
			return !deleting[dir]
		}
	}
	if info, err := f.Lstat(name); err != nil || !info.IsDir() {
		return false
	}
	return filepath.WalkDir(filepath.Join(f.Name(), name), func(file string, entry fs.DirEntry, err error) error {
		if below, _ := filepath.Rel(f.Name(), file); err == nil && !entry.IsDir() && !deleting[below] {
			return fs.ErrExist
		}
		return err
	}) != nil
}

// checkWritable tries the nearest folder above name that exists.
func (f folder) checkWritable(name string) error {
	nearest := f.Name()
	for dir := range foldersAbove(name) {
		if info, err := f.Lstat(dir); err != nil || !info.IsDir() {
			break
		}
		nearest = filepath.Join(f.Name(), dir)
	}
	if err := unix.Access(nearest, unix.W_OK); err != nil {
		return fmt.Errorf("write in %s: %w", nearest, err)
	}
	return nil
}

// create makes a new file or link. Of the entry's mode it takes only whether the file is a program.
func (f folder) create(name string, header *tar.Header, content io.Reader) (ID, error) {
	if header.Typeflag == tar.TypeSymlink {
		id, err := linkTo(header.Linkname).id()
		return id, cmp.Or(err, f.Symlink(header.Linkname, name))
	}
	permissions := fs.FileMode(0o666)
	if fileMode(header.Mode) == executable {
		permissions = 0o777
	}
	file, err := f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return "", err
	}
	id, err := identify(fileMode(header.Mode), header.Size, io.TeeReader(content, file))
	return id, errors.Join(err, file.Close())
}

// start returns the first bytes of a regular file, or else none.
func (f folder) start(name string) string {
	if info, err := f.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := f.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	first, _ := io.ReadAll(io.LimitReader(file, 64))
	return string(first)
}

// remove deletes a file, and the folders above it that this leaves empty, as git does.
func (f folder) remove(name string) error {
	if err := f.Remove(name); err != nil {
		return err
	}
	for dir := path.Dir(name); dir != "." && f.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
	return nil
}

// place moves a staged file to name, in one step.
func (f folder) place(staged, name string) error {
	for dir := range foldersAbove(name) {
		if f.isFile(dir) {
			return fmt.Errorf("%q is in the way of %q", dir, name)
		}
		if f.Mkdir(dir, 0o777) == nil {
			f.copyOwner(path.Dir(dir), dir)
		}
	}
	old, err := f.Lstat(name)
	switch {
	case err != nil:
		f.copyOwner(path.Dir(name), staged)
	case old.IsDir() && f.inTheWay(name, nil):
		return fmt.Errorf("the folder %q is in the way", name)
	case old.IsDir():
		f.copyOwner(name, staged)
		if err := f.RemoveAll(name); err != nil {
			return err
		}
	default:
		f.copyOwner(name, staged)
		if err := f.keepPermissions(old, staged); err != nil {
			return err
		}
	}
	return f.Rename(staged, name)
}

// keepPermissions keeps a private file private. Only whether it is a program comes from the task.
func (f folder) keepPermissions(old fs.FileInfo, staged string) error {
	info, err := f.Lstat(staged)
	if err != nil || !info.Mode().IsRegular() || !old.Mode().IsRegular() {
		return err
	}
	permissions := old.Mode().Perm()
	switch was, is := fileMode(int64(permissions)), fileMode(int64(info.Mode())); {
	case was == plain && is == executable:
		permissions = archive.Executable(permissions)
	case was == executable && is == plain:
		permissions &^= 0o111
	}
	return f.Chmod(staged, permissions)
}

// copyOwner keeps a project its owner's when root applies to it. Others may lack the right, and then own the file, as with git.
func (f folder) copyOwner(from, to string) {
	if info, err := f.Lstat(from); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		_ = f.Lchown(to, int(owner.Uid), int(owner.Gid))
	}
}

// sync takes one call for all files, since a call for each would take minutes on an SD card.
func (f folder) sync() error {
	dir, err := f.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
