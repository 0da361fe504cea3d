package erofs

import (
	"archive/tar"
	"io"
)

// AddPlain is Add for a tar that is no layer, so a name such as ".wh.notes" is a file like any other.
func (w *Writer) AddPlain(header *tar.Header, data io.Reader) error {
	if err := w.countEntry(); err != nil {
		return err
	}
	dir, name, err := split(header.Name)
	if err != nil {
		return err
	}
	return w.create(dir, name, header, data)
}
