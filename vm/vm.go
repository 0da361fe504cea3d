// Package vm is the contract between the node and whatever runs its VMs. It
// knows nothing of tasks or grants.
package vm

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hutch/hutch/vm/image"
)

// Accel is how a guest's instructions are run.
type Accel string

// The values of Accel.
const (
	Auto     Accel = "auto" // only in requests: KVM if it works, else emulation
	KVM      Accel = "kvm"
	Emulated Accel = "tcg" // slow, and no hardware boundary
)

// Spec describes a VM. VMs with equal specs share a template.
type Spec struct {
	Image  image.Image
	CPUs   int
	Memory int64
	Disk   int64 // the size of the scratch disk; 0 keeps changed files in memory
	Accel  Accel
}

// ErrUnloadable marks a saved state that is damaged, or that this host can no longer load. Unlike other errors it is permanent,
// so there is no use in trying again.
var ErrUnloadable = errors.New("cannot be loaded")

// Driver starts VMs that have one channel and no network. It is safe for concurrent use.
type Driver interface {
	// Probe returns the Accel that a request for wish gets on this host. With Emulated, why says what is wrong with KVM.
	Probe(ctx context.Context, wish Accel) (accel Accel, why string, err error)
	// Start returns a running clone of the spec's template, booting that first if need be.
	Start(ctx context.Context, spec Spec) (Machine, error)
	// Restore returns a running clone of a template, in the state that load gives to the Sink.
	Restore(ctx context.Context, template string, wish Accel, load func(Sink) error) (Machine, error)
	// Prune removes the templates that no Machine uses and that keep rejects, and returns the bytes freed.
	Prune(keep func(template string, lastUsed time.Time) bool) (int64, error)
}

// Machine is one VM. Its channel closes when the process that started it ends. If the VM outlives that process, the next Prune
// ends it. Close and the methods that only report may be called at any time; the others must not overlap.
type Machine interface {
	// Channel is the host's end of the serial port.
	Channel() net.Conn
	Origin() Origin
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	// WarmUp runs a trivial command on an unused machine, so that its first real one starts fast, and then pauses it.
	WarmUp(ctx context.Context) error
	// Save gives sink the pages of a paused machine that changed since the last Save or Restore. With all, it gives every page
	// that differs from the template, which is needed after a save was lost. A driver that stores memory itself passes a reference
	// to that as the devices' state.
	Save(ctx context.Context, sink Sink, all bool) error
	// CPUTime is how much processor time the VM has used.
	CPUTime() time.Duration
	// Context ends when the VM does; its cause says why.
	Context() context.Context
	// Close ends the VM and waits until it is gone.
	Close()
}

// Origin is what a Machine was started from.
type Origin struct {
	Template string
	Accel    Accel
	Booted   bool // the template had to be made for it
}

// PageSize is the unit of saved memory and disk, on every host.
const PageSize = 4096

// Page names one page of a machine.
type Page struct {
	Disk  bool // of the scratch disk, not of memory
	Index uint32
}

// Sink takes a machine's state. It must not keep the slices.
type Sink interface {
	Page(page Page, content []byte) error
	Devices(state []byte) error
}

// Charge reports state that the driver stores itself, so that a sink with a quota can count it.
func Charge(sink Sink, bytes int64) error {
	if quota, ok := sink.(interface{ Charge(bytes int64) error }); ok {
		return quota.Charge(bytes)
	}
	return nil
}
