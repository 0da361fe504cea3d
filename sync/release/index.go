// Package release turns a release's tarball into a pack, and a pack into a folder that a node can run.
//
// A pack is the release's files, cut into chunks that are compressed one by one, and then an index of those.
// A node cuts the files that it has in the same way, and fetches only the chunks that it lacks. So one pack serves
// every node, whatever it runs, and the hub needs to know nothing about either.
package release

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/hutch/hutch/sync/message"
)

// Program is where a release has the node.
const Program = "bin/hutch"

// MaxIndex bounds an index, packed or not. It is enough for 8 GiB of files.
const MaxIndex = 16 << 20

const (
	indexFormat = 1
	entrySize   = idSize + 4 + 4
)

// ErrDamaged is for bytes that are not those which the admin signed.
var ErrDamaged = errors.New("the release arrived damaged: it does not have the digest that was signed (send it again)")

// Index lists a pack's files, in the order of their chunks.
type Index struct {
	Format int    `json:"format"`
	Files  []File `json:"files"`
}

// File is one file of a release.
type File struct {
	message.Blob
	Path       string `json:"path"`
	Executable bool   `json:"executable,omitempty"`
	// Chunks has, for each, its id, its size, and its size in the pack. The sizes are 32 bits, big-endian.
	Chunks []byte `json:"chunks"`
}

// chunk is an entry of File.Chunks.
type chunk struct {
	id     chunkID
	size   int
	packed message.Range
}

func (f *File) addChunk(content []byte, packedSize int) {
	id := idOf(content)
	f.Chunks = append(f.Chunks, id[:]...)
	f.Chunks = binary.BigEndian.AppendUint32(f.Chunks, uint32(len(content)))
	f.Chunks = binary.BigEndian.AppendUint32(f.Chunks, uint32(packedSize))
}

// files yields each file with its chunks.
func (x *Index) files() iter.Seq2[File, []chunk] {
	return func(yield func(File, []chunk) bool) {
		var offset int64
		for _, f := range x.Files {
			var chunks []chunk
			for entry := f.Chunks; len(entry) >= entrySize; entry = entry[entrySize:] {
				size, packedSize := binary.BigEndian.Uint32(entry[idSize:]), int64(binary.BigEndian.Uint32(entry[idSize+4:]))
				chunks = append(chunks, chunk{chunkID(entry), int(size), message.Range{Offset: offset, Size: packedSize}})
				offset += packedSize
			}
			if !yield(f, chunks) {
				return
			}
		}
	}
}

// ReadIndex returns an index only if it is the one that was signed.
func ReadIndex(packed []byte, signed message.Upgrade) (*Index, error) {
	if *message.BlobOf(packed) != signed.Index {
		return nil, ErrDamaged
	}
	inflater, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	defer inflater.Close()
	var x Index
	if err := json.NewDecoder(io.LimitReader(inflater, MaxIndex)).Decode(&x); err != nil {
		return nil, fmt.Errorf("read the release's index: %w", err)
	}
	if x.Format != indexFormat {
		return nil, fmt.Errorf("the release's index has format %d, and this hutch reads format %d (take a release in between first)", x.Format, indexFormat)
	}
	for f, chunks := range x.files() {
		sound := filepath.IsLocal(f.Path)
		for _, c := range chunks {
			sound = sound && c.size <= maxChunk && c.packed.Size <= 2*maxChunk && c.packed.Offset+c.packed.Size <= signed.IndexRange().Offset
		}
		if !sound {
			return nil, fmt.Errorf("the release's index has a bad entry for %.100q", f.Path)
		}
	}
	return &x, nil
}
