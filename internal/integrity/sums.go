package integrity

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"time"
)

// Sums describe the content of a file.
type Sums struct {
	Digest string // "sha256:" and the hash
	Size   int64

	crc  uint32
	cost time.Duration // of reading it for the CRC alone
}

// Measure reads content to its end.
func Measure(content io.Reader) (Sums, error) { return measure(content, true) }

func measure(content io.Reader, withDigest bool) (Sums, error) {
	var sums Sums
	table, hash, buffer := crc32.MakeTable(crc32.Castagnoli), sha256.New(), make([]byte, 128<<10)
	for {
		began := time.Now()
		n, err := content.Read(buffer)
		sums.crc = crc32.Update(sums.crc, table, buffer[:n])
		sums.Size += int64(n)
		sums.cost += time.Since(began)
		if withDigest {
			hash.Write(buffer[:n])
		}
		if err == io.EOF { // a failure that merely wraps EOF is no clean end
			break
		}
		if err != nil {
			return sums, err
		}
	}
	if withDigest {
		sums.Digest = fmt.Sprintf("sha256:%x", hash.Sum(nil))
	}
	return sums, nil
}
