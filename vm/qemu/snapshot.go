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

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/kit"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// maxDevices bounds the state of a VM's devices, which is about 50 KB.
const maxDevices = 4 << 20

// clone starts a template's copy. With a nil load it is the template as saved.
func (d *Driver) clone(ctx context.Context, id, image string, wish vm.Accel, load func(vm.Sink) error) (*machine, error) {
	release := d.users.Use(templateName(id))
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
	// Damage explains any other failure. Until the caller has the channel, a damaged guest can reach nothing.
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

// load puts the pages in before the devices, which look at their queues in RAM.
func (m *machine) load(ctx context.Context, load func(vm.Sink) error) error {
	var state []byte
	if err := load(restorer{m, &state}); err != nil {
		return err
	}
	if err := m.migrateIn(ctx, state); err != nil {
		return kit.Unloadable(ctx, m.explain(err))
	}
	return m.Resume(ctx)
}

// migrateIn uses a pipe, since QEMU 11 takes no file's descriptor.
func (m *machine) migrateIn(ctx context.Context, state []byte) error {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		defer ours.Close()
		_, _ = ours.Write(state) // it ends when QEMU does, which then reports the cause
	}()
	err = m.monitor.exchange(ctx, "getfd", arguments{"fdname": "state"}, theirs, nil)
	theirs.Close()
	if err != nil {
		return err
	}
	if err := m.monitor.call(ctx, "migrate-incoming", arguments{"uri": "fd:state"}); err != nil {
		return err
	}
	for deadline := time.Now().Add(monitorPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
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

// saveDevices uses the one command that saves everything but RAM. It needs no Xen.
func (m *machine) saveDevices(ctx context.Context) ([]byte, error) {
	file, err := memoryFile()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// QEMU takes a descriptor only in the very mode that it would open the file with.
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
