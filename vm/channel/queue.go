package channel

import (
	"context"
	"io"
	"sync"
)

// maxUnsent is how many bytes may be queued for the port before a sender blocks.
const maxUnsent = maxFrame

// sendQueue is the sending half of a port, which a guest's sessions use one after the other. Frames that come close together go
// in one write, since each write costs a guest an exit or an interrupt.
type sendQueue struct {
	port io.Writer // set by newSendQueue

	mu            sync.Mutex
	drained       sync.Cond
	unsent, spare []byte
	writing       bool // a flush is under way
	failure       error
}

func newSendQueue(port io.Writer) *sendQueue {
	q := &sendQueue{port: port}
	q.drained.L = &q.mu
	return q
}

// send queues what add appends, unless ctx has ended. That is checked
// under the lock, so that no old frame follows a new greeting.
func (q *sendQueue) send(ctx context.Context, add func(unsent []byte) []byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.unsent) >= maxUnsent {
		q.drained.Wait()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if q.failure != nil {
		return q.failure
	}
	q.unsent = add(q.unsent)
	if !q.writing {
		q.writing = true
		go q.flush()
	}
	return nil
}

func (q *sendQueue) flush() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.unsent) > 0 {
		q.unsent, q.spare = q.spare[:0], q.unsent
		q.drained.Broadcast()
		if q.failure == nil {
			q.mu.Unlock()
			_, err := q.port.Write(q.spare)
			q.mu.Lock()
			q.failure = err
		}
	}
	q.writing = false
}
