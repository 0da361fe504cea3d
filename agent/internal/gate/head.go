package gate

import (
	"context"
	"fmt"

	"github.com/hutch/hutch/vm/channel"
)

const (
	maxHead = 96 << 10
	// maxHeadLines bounds the memory of a parsed head, in which a line of 3 bytes takes 100.
	maxHeadLines = 256
	// Parsing takes several times a head's size, so only maxLargeHeads of a task may pass smallHead at once.
	smallHead     = 8 << 10
	maxLargeHeads = 4
)

var errLargeHead = fmt.Errorf("the request's headers are larger than %d KiB, or more than %d lines", maxHead>>10, maxHeadLines)

// headLimit fails a request whose head is too large. It passes the body as it is.
type headLimit struct {
	stream      *channel.Stream
	turns       chan struct{} // a head that passes smallHead holds a token here until it is parsed
	hasTurn     bool
	size, lines int
	column      int // in the present line
	last        byte
	ended       bool
}

func (h *headLimit) exceeded() bool { return h.size > maxHead || h.lines > maxHeadLines }

// parsed returns the token, if the head took one.
func (h *headLimit) parsed() {
	h.ended = true
	if h.hasTurn {
		<-h.turns
	}
}

func (h *headLimit) Read(p []byte) (int, error) {
	if h.exceeded() {
		return 0, errLargeHead
	}
	if h.size >= smallHead && !h.ended && !h.hasTurn {
		select {
		case h.turns <- struct{}{}:
			h.hasTurn = true
		case <-h.stream.Context().Done():
			return 0, context.Cause(h.stream.Context())
		}
	}
	n, err := h.stream.Read(p)
	for i := 0; i < n && !h.ended; i++ {
		h.size++
		if p[i] == '\n' {
			h.ended = h.column == 0 || h.column == 1 && h.last == '\r' // an empty line ends the head
			h.lines, h.column = h.lines+1, 0
		} else {
			h.column, h.last = h.column+1, p[i]
		}
	}
	if h.exceeded() {
		return 0, errLargeHead
	}
	return n, err
}
