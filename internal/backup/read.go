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
	"path/filepath"

	"github.com/hutch/hutch/internal/durable"
)

// Reader is a backup of which only the manifest has been read.
type Reader struct {
	Manifest
	body    checkedReader
	entries *tar.Reader
}

// Open reads the manifest.
func Open(from io.Reader) (*Reader, error) {
	const maxManifest = 64 << 10
	r := &Reader{body: checkedReader{bufio.NewReaderSize(from, 64<<10), sha256.New()}}
	r.entries = tar.NewReader(r.body)
	header, err := r.entries.Next()
	if err == nil && header.Name == manifestName {
		err = json.NewDecoder(io.LimitReader(r.entries, maxManifest)).Decode(&r.Manifest)
	}
	_, known := layouts[r.Kind]
	switch {
	case errors.As(err, new(*fs.PathError)):
		return nil, err
	case r.Format > format:
		return nil, fmt.Errorf("the backup has format %d, and this hutch reads format %d: upgrade hutch", r.Format, format)
	case err != nil || r.Format != format || !known:
		return nil, fmt.Errorf("%w, or is no backup (give a file as hutch backup wrote it, uncompressed)", errDamaged)
	}
	return r, nil
}

// unpack writes the files into an empty folder, and syncs them. They can be trusted only once it has returned nil.
func (r *Reader) unpack(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for {
		header, err := r.entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil && (header.Typeflag != tar.TypeReg || !layouts[r.Kind].admits(header.Name)) {
			err = fmt.Errorf("%w: it has the entry %.100q", errDamaged, header.Name)
		}
		if err == nil {
			err = unpackFile(root, header.Name, r.entries)
		}
		if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, fs.ErrExist) {
			err = errDamaged
		}
		if err != nil {
			return err
		}
	}
	// Zeroed blocks look like the end of a tar.
	if _, err := io.ReadFull(r.body, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return errDamaged
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, durable.Sync(path)) })
}

func unpackFile(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
