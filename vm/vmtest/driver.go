// Package vmtest is a vm.Driver for tests, which needs no QEMU, image, root or network. Its guests are goroutines
// that speak the real channel protocol and run a tiny shell on files in memory. No program may import it.
package vmtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
)

// Driver implements vm.Driver. It stands for a host, so a node that restarts needs the same one to find its templates.
type Driver struct {
	mu        sync.Mutex
	templates map[string]time.Time // when each was last used
	machines  []*machine
}

// NewDriver returns a driver with no templates.
func NewDriver() *Driver { return &Driver{templates: map[string]time.Time{}} }

// Probe implements vm.Driver.
func (*Driver) Probe(context.Context, vm.Accel) (vm.Accel, string, error) {
	return vm.Emulated, "the VMs are fakes", nil
}

// Start implements vm.Driver.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	template := fmt.Sprintf("%s-%d-%d-%d", spec.Image.Digest, spec.CPUs, spec.Memory, spec.Disk)
	_, exists := d.templates[template]
	origin := vm.Origin{Template: template, Accel: vm.Emulated, Booted: !exists}
	return d.launch(ctx, origin, state{CPUs: spec.CPUs, Memory: spec.Memory, Files: map[string][]byte{}}), nil
}

// Restore implements vm.Driver.
func (d *Driver) Restore(ctx context.Context, template string, _ vm.Accel, load func(vm.Sink) error) (vm.Machine, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, exists := d.templates[template]; !exists {
		return nil, fmt.Errorf("template %s %w: it is missing", template, vm.ErrUnloadable)
	}
	var saved state
	if err := load(&saved); err != nil {
		return nil, err
	}
	return d.launch(ctx, vm.Origin{Template: template, Accel: vm.Emulated}, saved), nil
}

// launch needs d.mu.
func (d *Driver) launch(ctx context.Context, origin vm.Origin, from state) *machine {
	host, port := net.Pipe()
	m := &machine{guest: newGuest(from), channel: host, origin: origin}
	context.AfterFunc(m.ctx, func() { port.Close() })
	go func() { m.end(channel.Serve(port, m.begin, m.handle)) }()
	d.templates[origin.Template] = time.Now()
	d.machines = append(d.live(), m)
	vm.Announce(ctx, m)
	return m
}

// live forgets the machines that have ended, and returns the others. It needs d.mu.
func (d *Driver) live() []*machine {
	d.machines = slices.DeleteFunc(d.machines, func(m *machine) bool { return m.ctx.Err() != nil })
	return d.machines
}

// Prune implements vm.Driver. Its templates take no space.
func (d *Driver) Prune(keep func(template string, lastUsed time.Time) bool) (int64, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.templates, func(template string, lastUsed time.Time) bool {
		inUse := slices.ContainsFunc(d.live(), func(m *machine) bool { return m.origin.Template == template })
		return !inUse && !keep(template, lastUsed)
	})
	return 0, nil
}

// Machines is how many VMs exist now, paused or not.
func (d *Driver) Machines() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.live())
}

// Crash ends every VM at once, with cause as the reason.
func (d *Driver) Crash(cause error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.machines {
		m.end(cause)
	}
}

// machine is the host's side of a guest. It implements vm.Machine and vm.Process.
type machine struct {
	*guest
	channel net.Conn
	origin  vm.Origin
}

func (m *machine) Channel() net.Conn        { return m.channel }
func (m *machine) Origin() vm.Origin        { return m.origin }
func (m *machine) Context() context.Context { return m.ctx }
func (m *machine) PID() int                 { return 0 }
func (m *machine) CPUTime() time.Duration {
	return time.Duration(m.statements.Load()) * time.Millisecond
}
func (m *machine) Pause(context.Context) error      { return m.setPaused(true) }
func (m *machine) Resume(context.Context) error     { return m.setPaused(false) }
func (m *machine) WarmUp(ctx context.Context) error { return m.Pause(ctx) }

func (m *machine) Close() {
	m.end(errors.New("the VM was closed"))
	m.channel.Close()
}

func (m *machine) setPaused(paused bool) error {
	m.mu.Lock()
	defer m.unlock()
	m.paused = paused
	return context.Cause(m.ctx)
}

// Save gives the whole state as that of the devices, and no pages.
func (m *machine) Save(_ context.Context, sink vm.Sink, _ bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.paused {
		return errors.New("the VM is not paused")
	}
	saved, _ := json.Marshal(m.state)
	return errors.Join(context.Cause(m.ctx), sink.Devices(saved))
}

// Devices and Page make a state the vm.Sink that a restore fills.
func (s *state) Devices(saved []byte) error { return json.Unmarshal(saved, s) }
func (s *state) Page(vm.Page, []byte) error { return vm.ErrUnloadable }
