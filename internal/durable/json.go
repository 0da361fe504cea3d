package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
)

// ErrBadJSON marks a JSONFile that cannot be decoded. It gives no detail, which could quote a secret.
var ErrBadJSON = errors.New("is damaged")

// ErrNewerFormat marks a file that a later release has written.
var ErrNewerFormat = errors.New("upgrade hutch")

// JSONFile is a small file that holds one object, whose key "format" is its version.
type JSONFile struct {
	Path   string
	Format int  // the latest that this hutch knows
	Spare  bool // it cannot be made again, as with a key, so a second copy stands in if it is damaged
}

type formatHead struct {
	Format int `json:"format"`
}

// Load decodes the file into value. The error for a missing file matches fs.ErrNotExist.
func (f JSONFile) Load(value any) error {
	read := func() ([]byte, error) { return os.ReadFile(f.Path) }
	if f.Spare {
		read = mirrored(f.Path).Read
	}
	data, err := read()
	if err != nil {
		return err
	}
	var head formatHead
	if json.Unmarshal(data, &head) == nil && head.Format > f.Format {
		return fmt.Errorf("%s has format %d, and this hutch reads format %d: %w", f.Path, head.Format, f.Format, ErrNewerFormat)
	}
	if json.Unmarshal(data, value) != nil {
		return fmt.Errorf("%s %w", f.Path, ErrBadJSON)
	}
	return nil
}

// Save replaces the file with value, a struct that has no "format" of its own. A nil error means that it is on disk.
func (f JSONFile) Save(value any) error {
	fields, err := json.Marshal(value)
	if err != nil {
		return err
	}
	data := fmt.Appendf(nil, `{"format":%d,%s`, f.Format, fields[1:])
	if bytes.Equal(fields, []byte("{}")) {
		data, _ = json.Marshal(formatHead{f.Format})
	}
	if f.Spare {
		return mirrored(f.Path).Write(data)
	}
	return WriteFile(f.Path, data)
}

// Remove deletes the file and its spare. A missing file is no error.
func (f JSONFile) Remove() error {
	return errors.Join(os.RemoveAll(mirrored(f.Path).spare()), os.RemoveAll(f.Path))
}

// mirrored is the path of a small JSON file that cannot be made again, such as a key. A spare copy stands in if it is damaged.
type mirrored string

func (m mirrored) spare() string { return string(m) + ".spare" }

// Write replaces both copies. The old spare goes first, so that it never stands in for a newer file.
func (m mirrored) Write(data []byte) error {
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
func (m mirrored) Read() ([]byte, error) {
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
