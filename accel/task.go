package accel

import (
	"context"
	"sync"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

// Host is what a TaskSession needs of the node. A model is given by its name or digest.
type Host interface {
	// Check says why the task may not use a model, or returns nil.
	Check(ctx context.Context, model string) error
	// Granted names the models that the task may use.
	Granted() []string
	// Do checks the grant again, and makes a call.
	Do(ctx context.Context, model string, call Call) (Answer, error)
	// Refuse records an attempt that no grant can allow.
	Refuse(ctx context.Context, what string, why error)
	// MaxCall is the most bytes in one request.
	MaxCall() int64
}

// TaskSession takes the calls of one task in one VM. It is safe for concurrent use.
type TaskSession struct {
	host     Host
	sessions sessions
	// slots bounds the memory that a task holds. There are two, so that one call can run while another is in transit.
	slots chan struct{}
}

// NewTaskSession starts with no vAccel sessions. After a restore, the guest's relay tells it of the earlier ones.
func NewTaskSession(host Host) *TaskSession {
	return &TaskSession{host: host, slots: make(chan struct{}, 2)}
}

// callBuffers hold one call's request and outputs. They are pooled, since they can be many MiB.
type callBuffers struct{ in, out []byte }

var bufferPool = sync.Pool{New: func() any { return new(callBuffers) }}

func (s *TaskSession) acquire(ctx context.Context) (*callBuffers, error) {
	select {
	case s.slots <- struct{}{}:
		return bufferPool.Get().(*callBuffers), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *TaskSession) release(b *callBuffers) {
	bufferPool.Put(b)
	<-s.slots
}

func (b *callBuffers) request(size int) []byte {
	if cap(b.in) < size {
		b.in = make([]byte, size)
	}
	return b.in[:size]
}

func tooLarge(limit int64) error {
	return errno.New(syscall.E2BIG, "the call is larger than %d bytes (limits.infer_call in hutch.yaml)", limit)
}
