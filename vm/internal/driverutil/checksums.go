package driverutil

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/integrity"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
)

// checksumsFile is in each folder that VMs start from.
const checksumsFile = "checksums.json"

// ErrNoChecksums marks a folder that was stored without them.
var ErrNoChecksums = errors.New("it has no " + checksumsFile)

// Checksums tell whether the disk has damaged a folder's files. Such damage leaves the files' times unchanged, so the content
// must be read. No VM can write these files, so a CRC is enough, and even a Pi computes one about as fast as it reads memory.
type Checksums struct {
	Files       map[string]uint32 `json:"files"`
	ImageDigest string            `json:"image_digest"`
	ImageSource string            `json:"image_source"` // the path that the image was pinned from, if known
}

// NewChecksums reads the named files of dir.
func NewChecksums(ctx context.Context, dir string, pinned image.Image, names ...string) (Checksums, error) {
	sums := Checksums{Files: map[string]uint32{}, ImageDigest: pinned.Digest, ImageSource: pinned.Path}
	for _, name := range names {
		sum, err := checksum(ctx, filepath.Join(dir, name))
		if err != nil {
			return sums, err
		}
		sums.Files[name] = sum
	}
	return sums, nil
}

// Write stores them in dir.
func (c Checksums) Write(dir string) error {
	encoded, _ := json.Marshal(c)
	return durable.WriteFile(filepath.Join(dir, checksumsFile), encoded)
}

// ReadChecksums returns what Write has stored.
func ReadChecksums(dir string) (sums Checksums, err error) {
	encoded, err := os.ReadFile(filepath.Join(dir, checksumsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return sums, ErrNoChecksums
	}
	if err != nil {
		return sums, err
	}
	if json.Unmarshal(encoded, &sums) != nil || len(sums.Files) == 0 {
		return sums, damaged(checksumsFile)
	}
	return sums, nil
}

// Verify reads all the files but the image, which Pins checks.
func (c Checksums) Verify(ctx context.Context, dir string) error {
	for name, want := range c.Files {
		found, err := checksum(ctx, filepath.Join(dir, filepath.Base(name)))
		if err != nil {
			return err
		}
		if found != want {
			return damaged(name)
		}
	}
	return nil
}

func damaged(name string) error { return fmt.Errorf("its file %s is damaged", name) }

// MarkUnloadable wraps a failed check in vm.ErrUnloadable, unless its cause is temporary.
func MarkUnloadable(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
		return err
	}
	return fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
}

// checksum covers a file's size, and the place and content of each page that is not all zeros. So holes need not be
// read, and a copy that has filled them in has the same sum.
func checksum(ctx context.Context, path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	hash := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	number := make([]byte, 8)
	addNumber := func(n int64) {
		binary.LittleEndian.PutUint64(number, uint64(n))
		hash.Write(number)
	}
	addNumber(info.Size())
	zeros := make([]byte, vm.PageSize)
	err = integrity.EachPiece(ctx, file, true, func(offset int64, piece []byte) {
		for at := 0; at < len(piece); at += vm.PageSize {
			page := piece[at:min(len(piece), at+vm.PageSize)]
			if !bytes.Equal(page, zeros[:len(page)]) {
				addNumber(offset + int64(at))
				hash.Write(page)
			}
		}
	})
	return hash.Sum32(), err
}
