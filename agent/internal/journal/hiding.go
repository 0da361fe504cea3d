package journal

import (
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/agent/internal/secret"
)

// hiding asks for the node's secrets at each entry, so that one which is replaced later was never written.
type hiding struct {
	blanker atomic.Pointer[func() secret.Blanker]
	asking  atomic.Bool
}

// current gives up after a moment, since whoever logs may hold a lock that the secrets need. It then hides by form alone.
func (h *hiding) current() (hide func(string) string, secretsKnown bool) {
	const timeout = time.Second
	blanker := h.blanker.Load()
	if blanker == nil {
		return secret.HideForms, true // the node has not opened its secrets yet
	}
	if !h.asking.CompareAndSwap(false, true) {
		return secret.HideForms, false
	}
	answer := make(chan secret.Blanker, 1)
	go func() {
		b := (*blanker)()
		h.asking.Store(false)
		answer <- b
	}()
	select {
	case b := <-answer:
		return b.Hide, true
	case <-time.After(timeout):
		return secret.HideForms, false
	}
}
