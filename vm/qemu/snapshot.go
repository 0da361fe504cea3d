package qemu

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// maxDevices bounds the state of a VM's devices, which is about 50 KB.
const maxDevices = 4 << 20

// clone starts a copy of a template. load puts a checkpoint's state over it; with nil, the VM is the template as it was saved.
func (d *Driver) clone(ctx context.Context, id, image string, wish vm.Accel, load func(vm.Sink) error) (*machine, error) {
	release := d.inUse.Hold(templateName(id))
	l, err := d.openTemplate(ctx, id, image)
	if err == nil && wish == vm.KVM && l.shape.Accel != vm.KVM {
		err = fmt.Errorf("%w: it was made by emulation, which vm.accel now forbids", vm.ErrUnloadable)
	}
	if err != nil {
		release()
		return nil, fmt.Errorf("template %s: %w", id, err)
	}
	verified := make(chan error, 1)
	go func() { verified <- l.verify(ctx) }()
	m, err := d.startClone(ctx, l, load)
	// Damage is reported first, since it would explain any other failure. It is safe to start the guest before the check has
	// ended, because a guest can reach nothing until the caller has its channel.
	err = cmp.Or(<-verified, err)
	if err != nil {
		if m != nil {
			m.Close()
		}
		release()
		return nil, fmt.Errorf("template %s: %w", id, err)
	}
	m.cleanUp = append(m.cleanUp, release)
	m.origin = vm.Origin{Template: id, Accel: l.shape.Accel}
	m.recheck = d.recheck(id, image)
	return m, nil
}

func (d *Driver) startClone(ctx context.Context, l launch, load func(vm.Sink) error) (_ *machine, err error) {
	var disk *scratch.Disk
	if l.shape.Disk > 0 {
		if disk, err = scratch.Clone(filepath.Join(l.dir, diskFile), d.dir); err != nil {
			return nil, err
		}
	}
	m, err := d.start(ctx, l, disk)
	if err != nil {
		return nil, err
	}
	if load == nil {
		load = func(sink vm.Sink) error {
			state, err := os.ReadFile(filepath.Join(l.dir, devicesFile))
			if err != nil {
				return fmt.Errorf("%w: %w", vm.ErrUnloadable, err)
			}
			return sink.Devices(state)
		}
	}
	if err := m.load(ctx, load); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// ram opens the VM's memory when it is first needed, so that a host which
// forbids that can still run tasks without checkpoints.
func (m *machine) ram() (*memory, error) {
	if m.memory == nil {
		memory, err := openMemory(m.cmd.Process.Pid, m.shape.Memory)
		if err != nil {
			return nil, err
		}
		m.memory = memory
		context.AfterFunc(m.ctx, memory.close)
	}
	return m.memory, nil
}

// restorer is the vm.Sink that fills a waiting machine.
type restorer struct {
	*machine
	state *[]byte
}

func (r restorer) Page(page vm.Page, content []byte) error {
	if page.Disk && r.disk == nil {
		return errors.New("a disk page for a VM with no disk")
	}
	if page.Disk {
		return r.disk.Restore(page.Index, content)
	}
	memory, err := r.ram()
	if err != nil {
		return err
	}
	return memory.restore(page.Index, content)
}

func (r restorer) Devices(state []byte) error {
	*r.state = bytes.Clone(state)
	return nil
}

// load restores the pages before the devices, because a device reads its queues from RAM as it loads.
func (m *machine) load(ctx context.Context, load func(vm.Sink) error) error {
	var state []byte
	if err := load(restorer{m, &state}); err != nil {
		return err
	}
	if err := m.migrateIn(ctx, state); err != nil {
		return driverutil.MarkUnloadable(ctx, m.explain(err))
	}
	return m.Resume(ctx)
}

// migrateIn sends QEMU the devices' state. It uses a pipe, since QEMU 11 refuses the descriptor of a regular file.
func (m *machine) migrateIn(ctx context.Context, state []byte) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		defer ours.Close()
		_, _ = ours.Write(state) // If the write fails, QEMU has ended, and its exit reports the cause.
	}()
	err = m.monitor.exchange(ctx, "getfd", arguments{"fdname": "state"}, theirs, nil)
	theirs.Close()
	if err != nil {
		return err
	}
	if err := m.monitor.call(ctx, "migrate-incoming", arguments{"uri": "fd:state"}); err != nil {
		return err
	}
	for deadline := time.Now().Add(monitorTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if status, err := m.monitor.status(ctx); status != "inmigrate" {
			return err
		}
	}
	return errors.New("QEMU did not finish loading")
}

func (m *machine) Save(ctx context.Context, sink vm.Sink, all bool) error {
	if m.origin.Template == "" {
		return errCold
	}
	// The devices go first: saving them can still write to RAM.
	state, err := m.saveDevices(ctx)
	if err != nil {
		return err
	}
	memory, err := m.ram()
	if err != nil {
		return err
	}
	if err := memory.save(sink, all); err != nil {
		return err
	}
	if m.disk != nil {
		if err := m.disk.Save(sink, all); err != nil {
			return err
		}
	}
	return sink.Devices(state)
}

// saveDevices uses the only QMP command that saves everything but RAM. Despite its name, the command does not need Xen.
func (m *machine) saveDevices(ctx context.Context) ([]byte, error) {
	fd, err := unix.MemfdCreate("devices", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "devices")
	defer file.Close()
	// QEMU accepts a descriptor only if its access mode is the one that QEMU would have opened the file with.
	writeOnly, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", file.Fd()), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer writeOnly.Close()
	if err := m.monitor.exchange(ctx, "add-fd", arguments{"fdset-id": 1}, writeOnly, nil); err != nil {
		return nil, err
	}
	if err := errors.Join(
		m.monitor.call(ctx, "xen-save-devices-state", arguments{"filename": "/dev/fdset/1", "live": false}),
		m.monitor.call(context.WithoutCancel(ctx), "remove-fd", arguments{"fdset-id": 1}),
	); err != nil {
		return nil, err
	}
	state, err := io.ReadAll(io.LimitReader(file, maxDevices))
	if len(state) == maxDevices {
		return nil, errors.New("the VM's devices have too much state")
	}
	return state, err
}
