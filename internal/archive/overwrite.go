package archive

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const overwriteRecord = "HUTCH.overwrite"

// MarkOverwrite asks that an entry be written as cp writes: through the links that are there, and
// into a file that exists. That file keeps its owner and mode, but becomes executable if the entry is.
func MarkOverwrite(header *tar.Header) { header.PAXRecords = map[string]string{overwriteRecord: "1"} }

func overwrite(dir string, header *tar.Header, content io.Reader, owner *Owner) error {
	followed, last := dir+"/"+header.Name, ""
	if header.Typeflag == tar.TypeSymlink { // a link takes the place of a link
		followed, last = filepath.Split(followed)
	}
	target, _, err := Resolve(followed)
	if err != nil {
		return err
	}
	if old, err := os.Lstat(target); err == nil && header.Typeflag == tar.TypeReg {
		return rewrite(target, old, header, content)
	}
	root, err := os.OpenRoot("/")
	if err != nil {
		return err
	}
	defer root.Close()
	resolved := *header
	resolved.Name = filepath.Join(".", target, last)
	return unpackOne(root, &resolved, content, owner)
}

// rewrite keeps the inode, and so the file's other names and its attributes.
func rewrite(name string, old fs.FileInfo, header *tar.Header, content io.Reader) error {
	if !old.Mode().IsRegular() {
		return errors.New("it exists, and is not a regular file")
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, syscall.ETXTBSY) {
		file, err = recreate(name, old)
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	mode := old.Mode()
	if header.Mode&0o100 != 0 && mode&0o100 == 0 {
		mode = Executable(mode)
	}
	return errors.Join(err, file.Chmod(mode), file.Close(), os.Chtimes(name, header.ModTime, header.ModTime))
}

// Executable lets a file's owner run it, and whoever may read it.
func Executable(mode fs.FileMode) fs.FileMode { return mode | 0o100 | mode&0o044>>2 }

// recreate is for a program that is running, which Linux lets nobody write.
func recreate(name string, old fs.FileInfo) (*os.File, error) {
	if err := os.Remove(name); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	stat := old.Sys().(*syscall.Stat_t)
	if err := file.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
