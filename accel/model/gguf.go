package model

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

// Header holds the whole numbers in a GGUF file's metadata, by their keys without the architecture, such as block_count.
type Header map[string]int64

const (
	defaultContext = 4096
	// MaxContext is the most tokens that the setting context takes.
	MaxContext = 1 << 20
)

// OnlyEmbeds reports whether the model turns text into vectors, and writes none.
func (h Header) OnlyEmbeds() bool {
	causal, stated := h["attention.causal"]
	return h["pooling_type"] > 0 || stated && causal == 0
}

// Context is the tokens that a prompt and its answer may have together.
func (h Header) Context(s Settings) int {
	return cmp.Or(s.Context, int(min(cmp.Or(h["context_length"], defaultContext), defaultContext)))
}

// Memory estimates what llama-server takes to run a file of some size: the weights, the cache of keys and values, and its own buffers.
func (h Header) Memory(s Settings, fileSize int64) int64 {
	const buffers, halfFloat, largest = 128 << 20, 2, 1 << 50
	heads := max(h["attention.head_count"], 1)
	width := h["embedding_length"] / heads
	perHead := cmp.Or(h["attention.key_length"], width) + cmp.Or(h["attention.value_length"], width)
	cache := float64(h.Context(s)) * float64(h["block_count"]) * float64(cmp.Or(h["attention.head_count_kv"], heads)) * float64(perHead) * halfFloat
	return fileSize + int64(min(cache, largest)) + buffers
}

// The types of GGUF's values that have no fixed size.
const ggufString, ggufArray = 8, 9

// ggufSizes has the size of each other type.
var ggufSizes = map[uint64]int{0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

var errNotGGUF = errno.New(syscall.ENOEXEC, "its file is not a little-endian GGUF file of version 2 or 3 (fetch it again; a link to Git LFS is not the model)")

// ReadHeader reads a GGUF file's metadata, and none of its weights.
func ReadHeader(file io.Reader) (Header, error) {
	const maxKeys, maxHeader = 4096, 256 << 20
	r := &ggufReader{Reader: bufio.NewReader(io.LimitReader(file, maxHeader))}
	magic, version, _, keys := r.number(4), r.number(4), r.number(8), r.number(8)
	if magic != uint64(binary.LittleEndian.Uint32([]byte("GGUF"))) || version != 2 && version != 3 || keys > maxKeys {
		return nil, errNotGGUF
	}
	header := Header{}
	for ; keys > 0 && r.err == nil; keys-- {
		key := r.key()
		value := r.value(r.number(4))
		if group, name, _ := strings.Cut(key, "."); group != "general" && group != "tokenizer" && value <= math.MaxInt32 {
			header[name] = int64(value)
		}
	}
	if errors.Is(r.err, io.EOF) {
		return nil, errno.New(syscall.ENOEXEC, "its file is cut short, within its header (fetch it again)")
	}
	if r.err == nil && header["count"] > 1 { // split.count
		return nil, errno.New(syscall.ENOEXEC, "its file is one of %d parts (join them with llama-gguf-split --merge)", header["count"])
	}
	return header, r.err
}

// ggufReader returns zeros after its first error.
type ggufReader struct {
	*bufio.Reader
	err error
}

// next returns bytes that are good until the next read.
func (r *ggufReader) next(size int) (found []byte) {
	if r.err == nil {
		found, r.err = r.Peek(size)
		_, _ = r.Discard(len(found))
	}
	return found
}

func (r *ggufReader) number(size int) uint64 {
	var wide [8]byte
	copy(wide[:], r.next(size))
	return binary.LittleEndian.Uint64(wide[:])
}

func (r *ggufReader) key() string {
	length := r.number(8)
	if length > uint64(r.Size()) {
		r.err = cmp.Or(r.err, errNotGGUF)
	}
	return string(r.next(int(length)))
}

// value returns the bits of a number, the largest of an array, and 0 for a string. Some models state their heads for each layer.
func (r *ggufReader) value(kind uint64) (largest uint64) {
	count := uint64(1)
	if kind == ggufArray {
		kind, count = r.number(4), r.number(8)
	}
	size, fixed := ggufSizes[kind]
	for ; count > 0 && r.err == nil; count-- {
		switch {
		case fixed:
			largest = max(largest, r.number(size))
		case kind == ggufString:
			_, err := r.Discard(int(min(r.number(8), math.MaxInt32)))
			r.err = cmp.Or(r.err, err)
		default:
			r.err = errNotGGUF
		}
	}
	return largest
}

// LanguageMemory is Header.Memory for a model by its name, or 0 if it is no language model that can be read. It reads no weights.
func (r *Registry) LanguageMemory(declared Declared, name string) int64 {
	settings, ok := declared[name]
	if !ok {
		m, err := r.Get(nil, name)
		if err != nil {
			return 0
		}
		settings = m.Settings
	}
	if settings.Format != GGUF {
		return 0
	}
	header, err := cached(r, settings.File, ReadHeader)
	file, statErr := statVersion(settings.File)
	if err != nil || statErr != nil {
		return 0
	}
	return header.Memory(settings, file.size)
}
