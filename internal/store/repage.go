package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hutch/hutch/internal/durable"
)

// pageSize is the size of the blocks that an SD card loses, so every loss destroys a page's header or leaves zeros in a row.
// bbolt would take the kernel's page size, which is 16 KiB on a Pi 5.
const pageSize = 4 << 10

// Repage replaces a node's database that has pages larger than pageSize with a copy that has pages of that size.
// Nothing may have the file open. If it is damaged, Repage returns ErrDamaged and does not change it.
func Repage(path string) error {
	f, err := openRaw(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	f.file.Close()
	if f.pageSize <= pageSize || len(f.commits) < 2 { // a copy would hide that a meta page is lost
		return nil
	}
	if err := Check(path); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(path), durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	fresh := filepath.Join(staging, filepath.Base(path))
	db, err := Create(fresh)
	if err != nil {
		return err
	}
	_, err = Salvage(path, db)
	if err := errors.Join(err, Prepare(db), db.Sync(), db.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(fresh, path), durable.Sync(filepath.Dir(path)))
}
