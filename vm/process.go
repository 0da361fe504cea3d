package vm

import (
	"context"
	"time"
)

// Process is a VM that can be metered.
type Process interface {
	// PID is 0 unless it is a child of the driver's process, and so can be throttled.
	PID() int
	// CPUTime is how much processor time it has used. It may be 0 for a moment as the process ends.
	CPUTime() time.Duration
	// Context ends when the process does.
	Context() context.Context
}

type processesKey struct{}

// WithProcesses returns a context under which a Driver calls started with each Process that it starts: the Machine that was
// asked for, and any VM that boots its template.
func WithProcesses(ctx context.Context, started func(Process)) context.Context {
	return context.WithValue(ctx, processesKey{}, started)
}

// Announce is for a Driver to call once a Process has started.
func Announce(ctx context.Context, p Process) {
	if started, ok := ctx.Value(processesKey{}).(func(Process)); ok {
		started(p)
	}
}
