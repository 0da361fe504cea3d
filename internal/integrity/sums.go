package integrity

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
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
func Measure(content io.Reader) (Sums, error) {
	s := summer{hash: sha256.New()}
	_, err := io.Copy(&s, content)
	return s.result(), err
}

// measureFile makes the digest only if it is asked to, since that takes several times as long as the CRC.
func measureFile(file *os.File, withDigest bool) (Sums, error) {
	var s summer
	if withDigest {
		s.hash = sha256.New()
	}
	began := time.Now()
	err := EachPiece(context.Background(), file, false, func(_ int64, piece []byte) { _, _ = s.Write(piece) })
	s.cost = time.Since(began) - s.hashing
	return s.result(), err
}

type summer struct {
	Sums
	hash    hash.Hash // nil for no digest
	hashing time.Duration
}

func (s *summer) Write(piece []byte) (int, error) {
	s.crc = crc32.Update(s.crc, crc32.MakeTable(crc32.Castagnoli), piece)
	s.Size += int64(len(piece))
	if s.hash != nil {
		began := time.Now()
		s.hash.Write(piece)
		s.hashing += time.Since(began)
	}
	return len(piece), nil
}

func (s *summer) result() Sums {
	if s.hash != nil {
		s.Digest = fmt.Sprintf("sha256:%x", s.hash.Sum(nil))
	}
	return s.Sums
}
