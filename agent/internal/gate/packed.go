package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hutch/hutch/agent/internal/secret"
)

const (
	// A compressed reply's head waits for this much of the body, or for this long, to see whether it must be blanked.
	lookAheadSize = 256 << 10
	lookAheadTime = time.Second
	// maxUncleared bounds the compressed bytes that have given no content yet.
	maxUncleared = 256 << 10
)

var errHoldsSecret = errors.New("the reply holds a secret, which cannot be blanked in compressed data that is passed on as it is")

// packedBody passes a compressed body on byte for byte. It unpacks a copy, and
// lets bytes go only once all the content that they give is known to hold no secret.
type packedBody struct {
	searcher *packedSearch
	cleared  []byte
	err      error
	underWay chan clearance // a step that outlasted the look ahead; it owns searcher until it is received
}

// clearance is the result of one step of the search.
type clearance struct {
	cleared []byte
	err     error
}

func newPackedBody(encoding string, body io.Reader, blanker secret.Blanker) *packedBody {
	s := &packedSearch{body: body, inBytes: blanker.Search(), inContent: blanker.Search(), scratch: make([]byte, unpackPiece)}
	s.content = newUnpacker(encoding, s)
	return &packedBody{searcher: s}
}

// lookAhead searches the start of the body, and returns the error if that has failed.
func (b *packedBody) lookAhead() error {
	timeout := time.NewTimer(lookAheadTime)
	defer timeout.Stop()
	step := make(chan clearance, 1)
	for b.err == nil && len(b.cleared) < lookAheadSize {
		go func() { step <- b.searcher.step() }()
		select {
		case result := <-step:
			b.cleared, b.err = append(b.cleared, result.cleared...), result.err
		case <-timeout.C:
			b.underWay = step
			return nil
		}
	}
	if errors.Is(b.err, io.EOF) {
		return nil
	}
	return b.err
}

// unsearched returns the whole body again, after a look ahead that failed.
func (b *packedBody) unsearched() io.Reader {
	return io.MultiReader(bytes.NewReader(b.cleared), bytes.NewReader(b.searcher.held), b.searcher.body)
}

func (b *packedBody) Read(p []byte) (int, error) {
	for len(b.cleared) == 0 {
		if b.err != nil {
			return 0, b.err
		}
		var result clearance
		if b.underWay != nil {
			result, b.underWay = <-b.underWay, nil
		} else {
			result = b.searcher.step()
		}
		b.cleared, b.err = result.cleared, result.err
	}
	n := copy(p, b.cleared)
	b.cleared = b.cleared[n:]
	return n, nil
}

// packedSearch looks for secrets in a body's content, and in its bytes too, since gzip has a name and a comment in clear.
type packedSearch struct {
	body               io.Reader
	content            *unpacker // reads body through Read
	inBytes, inContent *secret.Search
	scratch            []byte

	held     []byte // read, and not yet cleared
	read     int64  // of the body
	unpacked int64  // of its content
	marks    []mark // within held, oldest first

	foundInBytes bool
}

// mark says that the body up to one offset gives the content up to another.
type mark struct{ body, content int64 }

// Read feeds the unpacker.
func (s *packedSearch) Read(p []byte) (int, error) {
	if len(s.held) > maxUncleared {
		return 0, fmt.Errorf("more than %d KiB of it give no content", maxUncleared>>10)
	}
	n, err := s.body.Read(p)
	s.held = append(s.held, p[:n]...)
	s.read += int64(n)
	s.foundInBytes = s.foundInBytes || s.inBytes.Finds(p[:n])
	if s.foundInBytes {
		return 0, errHoldsSecret
	}
	return n, err
}

// step unpacks one piece, and returns the bytes that this has cleared.
func (s *packedSearch) step() clearance {
	n, err := s.content.Read(s.scratch)
	switch {
	case s.inContent.Finds(s.scratch[:n]) || s.foundInBytes:
		return clearance{err: errHoldsSecret}
	case errors.Is(err, io.EOF):
		return clearance{s.held, io.EOF}
	case err != nil:
		return clearance{err: err}
	}
	s.unpacked += int64(n)
	if n > 0 {
		s.marks = append(s.marks, mark{s.read - int64(s.content.packed.Buffered()), s.unpacked})
	}
	safe := mark{s.read - int64(s.inBytes.PartialMatch()), s.unpacked - int64(s.inContent.PartialMatch())}
	count := 0
	for len(s.marks) > 0 && s.marks[0].body <= safe.body && s.marks[0].content <= safe.content {
		count, s.marks = len(s.held)-int(s.read-s.marks[0].body), s.marks[1:]
	}
	cleared := s.held[:count:count]
	s.held = s.held[count:]
	return clearance{cleared: cleared}
}
