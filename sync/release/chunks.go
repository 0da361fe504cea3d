package release

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"sync"
)

// Nodes must cut files as operators do, or they find nothing to reuse. So these, and gear, stay as they are.
const (
	minChunk = 8 << 10
	maxChunk = 128 << 10
	cutBits  = 14 // a chunk has about minChunk + 1<<cutBits bytes
	idSize   = 12 // enough against chance; against intent, each file has a whole SHA-256
)

type chunkID [idSize]byte

func idOf(content []byte) chunkID {
	sum := sha256.Sum256(content)
	return chunkID(sum[:])
}

var gear = sync.OnceValue(func() *[256]uint64 {
	table := new([256]uint64)
	for i := range table {
		sum := sha256.Sum256([]byte{byte(i)})
		table[i] = binary.BigEndian.Uint64(sum[:])
	}
	return table
})

// firstChunk returns the length of data's first chunk. A cut depends only on the 64 bytes before it, so an insertion moves no later cut.
func firstChunk(data []byte) int {
	table := gear()
	var hash uint64
	for i := minChunk; i < len(data); i++ {
		hash = hash<<1 + table[data[i]]
		if hash>>(64-cutBits) == 0 {
			return i + 1
		}
	}
	return len(data)
}

// eachChunk cuts up all that it reads. take must not keep the slice.
func eachChunk(from io.Reader, take func(content []byte) error) error {
	buffered := bufio.NewReaderSize(from, 8*maxChunk)
	for {
		data, err := buffered.Peek(maxChunk)
		if err != nil && err != io.EOF { //nolint:errorlint // only a bare EOF is the end
			return err
		}
		if len(data) == 0 {
			return nil
		}
		size := firstChunk(data)
		if err := take(data[:size]); err != nil {
			return err
		}
		_, _ = buffered.Discard(size) // they are in the buffer
	}
}
