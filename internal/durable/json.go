package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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
	read := os.ReadFile
	if f.Spare {
		read = readMirrored
	}
	data, err := read(f.Path)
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
		return Mirrored(f.Path).Write(data)
	}
	return WriteFile(f.Path, data)
}

// Remove deletes the file and its spare. A missing file is no error.
func (f JSONFile) Remove() error { return Mirrored(f.Path).Remove() }

func readMirrored(path string) ([]byte, error) { return Mirrored(path).Read() }
