package secret

import (
	"bytes"
	"slices"
)

// Search looks for secrets in a stream that must not be changed.
type Search struct {
	blanker Blanker
	tail    []byte // the end of the stream so far, as far as it could begin a secret
}

// Search starts a search for the blanker's secrets.
func (b Blanker) Search() *Search { return &Search{blanker: b} }

// Finds reports whether the next piece of the stream holds a secret, or completes one.
func (s *Search) Finds(piece []byte) bool {
	s.tail = append(s.tail, piece...)
	found := slices.ContainsFunc(s.blanker.spellings, func(spelling []byte) bool { return bytes.Contains(s.tail, spelling) })
	s.tail = append(s.tail[:0], s.tail[len(s.tail)-s.blanker.partialMatch(s.tail):]...)
	return found
}

// PartialMatch is how many of the last bytes may yet turn out to begin a secret.
func (s *Search) PartialMatch() int { return len(s.tail) }
