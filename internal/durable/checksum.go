package durable

import (
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
)

// ErrDamaged marks a file that no longer holds what was written to it.
var ErrDamaged = errors.New("is damaged on the node's disk")

// Checksum shows damage to a stored file, and is quick even on a small board. The empty one matches any file.
type Checksum string

// Summer makes the Checksum of all that is written to it.
type Summer struct{ hash.Hash32 }

// NewSummer starts a Checksum.
func NewSummer() Summer { return Summer{crc32.New(crc32.MakeTable(crc32.Castagnoli))} }

// Checksum is that of what has been written so far.
func (s Summer) Checksum() Checksum { return Checksum(fmt.Sprintf("crc32c:%08x", s.Sum32())) }

// Open opens a file once it has checked all of it.
func (c Checksum) Open(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil || c == "" {
		return file, err
	}
	found := NewSummer()
	if _, err = io.Copy(found, file); err == nil && found.Checksum() != c {
		err = fmt.Errorf("%s %w", path, ErrDamaged)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
