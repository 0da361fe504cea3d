package channel

import (
	"context"
	"io"
	"sync"
)

// maxUnsent is how much may wait for the port before a sender has to.
const maxUnsent = maxFrame

// wire is the sending half of a port, which a guest's sessions use in turn. Frames that
// come close together go in one write, since each write costs a guest an exit or an interrupt.
type wire struct {
	port io.Writer // set by newWire

	mu            sync.Mutex
	moved         sync.Cond
	unsent, spare []byte
	writing       bool // a flush is under way
	failure       error
}

func newWire(port io.Writer) *wire {
	w := &wire{port: port}
	w.moved.L = &w.mu
	return w
}

// send queues what add appends, unless ctx has ended. That is checked
// under the lock, so that no old frame follows a new greeting.
func (w *wire) send(ctx context.Context, add func(unsent []byte) []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.unsent) >= maxUnsent {
		w.moved.Wait()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if w.failure != nil {
		return w.failure
	}
	w.unsent = add(w.unsent)
	if !w.writing {
		w.writing = true
		go w.flush()
	}
	return nil
}

func (w *wire) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.unsent) > 0 {
		w.unsent, w.spare = w.spare[:0], w.unsent
		w.moved.Broadcast()
		if w.failure == nil {
			w.mu.Unlock()
			_, err := w.port.Write(w.spare)
			w.mu.Lock()
			w.failure = err
		}
	}
	w.writing = false
}
