package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
)

// Mirrored is the path of a small JSON file that cannot be made again, such as a key. A spare copy stands in if it is damaged.
type Mirrored string

func (m Mirrored) spare() string { return string(m) + ".spare" }

// Write replaces both copies. The old spare goes first, so that it never stands in for a newer file.
func (m Mirrored) Write(data []byte) error {
	if err := os.RemoveAll(m.spare()); err != nil {
		return err
	}
	if err := WriteFile(string(m), data); err != nil {
		return err
	}
	_ = WriteFile(m.spare(), data) // the next Read tries again
	return nil
}

// Read returns the file, and mends whichever copy is damaged. If both are, the caller's parsing fails.
// A file that is missing was removed on purpose, so its spare goes too.
func (m Mirrored) Read() ([]byte, error) {
	data, err := os.ReadFile(string(m))
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Remove(m.spare())
		return nil, err
	}
	spare, _ := os.ReadFile(m.spare())
	switch sound := err == nil && json.Valid(data); {
	case sound && !bytes.Equal(data, spare):
		_ = WriteFile(m.spare(), data) // the next Read tries again
	case !sound && json.Valid(spare):
		slog.Warn("a damaged file was replaced by its spare copy", "file", string(m))
		_ = WriteFile(string(m), spare) // the same
		return spare, nil
	}
	return data, err
}

// Remove deletes both copies.
func (m Mirrored) Remove() error {
	return errors.Join(os.RemoveAll(m.spare()), os.RemoveAll(string(m)))
}
