package accel

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// eventBuffer holds a reply between llama-server and a task, so that a task which reads slowly does not keep the model from others.
// Its writer bounds it.
type eventBuffer struct {
	ended chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	written bool
	over    bool
	err     error

	nextRead time.Time // the reader's own
}

// readPause gathers the tokens of a fast model. Each piece wakes the VM, which then takes a core from the model.
const readPause = 100 * time.Millisecond

func newEventBuffer() *eventBuffer {
	b := &eventBuffer{ended: make(chan struct{})}
	b.changed.L = &b.mu
	return b
}

func (b *eventBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written = true
	b.changed.Broadcast()
	return b.unread.Write(p)
}

// end is called once, after the last Write.
func (b *eventBuffer) end(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.unread.Write(errorEvent(err))
	}
	b.over, b.err = true, err
	b.changed.Broadcast()
	close(b.ended)
}

// awaitFirst returns the error of a call that has failed with nothing written.
func (b *eventBuffer) awaitFirst() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.written && !b.over {
		b.changed.Wait()
	}
	if b.written {
		return nil
	}
	return b.err
}

func (b *eventBuffer) awaitEnd() (unread int64, err error) {
	<-b.ended
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(b.unread.Len()), b.err
}

func (b *eventBuffer) Read(p []byte) (n int, err error) {
	select {
	case <-b.ended:
	case <-time.After(time.Until(b.nextRead)):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unread.Len() == 0 && !b.over {
		b.changed.Wait()
	}
	if b.unread.Len() == 0 {
		return 0, io.EOF
	}
	if b.unread.Len() <= len(p) {
		b.nextRead = time.Now().Add(readPause)
	}
	return b.unread.Read(p)
}
