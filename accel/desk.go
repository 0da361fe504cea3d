package accel

import (
	"context"
	"sync"
	"syscall"

	"github.com/hutch/hutch/internal/errno"
)

// Host is the node, as one task's Desk needs it. A model is given by its name or digest.
type Host interface {
	// Check says why the task may not use a model, or returns nil.
	Check(ctx context.Context, model string) error
	// Granted names the models that the task may use.
	Granted() []string
	// Do checks the grant again, and makes a call.
	Do(ctx context.Context, model string, call Call) (Answer, error)
	// Refuse notes an attempt that no grant can allow.
	Refuse(ctx context.Context, what string, why error)
	// MaxCall is the most bytes in one request.
	MaxCall() int64
}

// TaskSession takes the calls of one task in one VM. It is safe for concurrent use.
type TaskSession struct {
	host     Host
	sessions sessions
	// slots bound the memory that a task holds: one call runs while another travels.
	slots chan struct{}
}

// NewTaskSession has no sessions, until the guest's relay tells it of earlier ones.
func NewTaskSession(host Host) *TaskSession {
	return &TaskSession{host: host, slots: make(chan struct{}, 2)}
}

// room is the memory of one call.
type room struct{ in, out []byte }

var rooms = sync.Pool{New: func() any { return new(room) }}

func (d *TaskSession) enter(ctx context.Context) (*room, error) {
	select {
	case d.slots <- struct{}{}:
		return rooms.Get().(*room), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (d *TaskSession) leave(r *room) {
	rooms.Put(r)
	<-d.slots
}

func (r *room) request(size int) []byte {
	if cap(r.in) < size {
		r.in = make([]byte, size)
	}
	return r.in[:size]
}

func tooLarge(limit int64) error {
	return errno.New(syscall.E2BIG, "the call is larger than %d bytes (limits.infer_call in hutch.yaml)", limit)
}
