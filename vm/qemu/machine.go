package qemu

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// machine is one QEMU process.
type machine struct {
	// Set by start.
	origin  vm.Origin
	cmd     *exec.Cmd
	monitor *monitor
	channel *net.UnixConn
	disk    *scratch.Disk // nil without one
	ctx     context.Context
	cancel  context.CancelCauseFunc
	exited  chan struct{}

	shape shape

	recheck func(context.Context) error // of a clone's template; nil after a cold boot
	standby bool                        // between WarmUp and Resume

	memory    *memory // nil until ram is called
	cleanUp   []func()
	closeOnce sync.Once
}

// start runs QEMU. The machine owns disk, which may be nil, and closes it even if the start fails.
func (d *Driver) start(ctx context.Context, l launch, disk *scratch.Disk) (_ *machine, err error) {
	m := &machine{shape: l.shape, disk: disk, exited: make(chan struct{}), cleanUp: []func(){disk.Close}}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			err = m.explain(err)
			m.Close()
		}
	}()
	method, err := d.confinement()
	if err != nil {
		return nil, err
	}
	cmd, console := l.cell(method).Command(), &driverutil.Console{End: m.cancel}
	cmd.Stdout, cmd.Stderr = console, console
	err = m.connect(cmd)
	if err == nil {
		err = jail.Start(cmd, func(exit error) {
			m.cancel(exitReason(console, exit))
			close(m.exited)
		})
	}
	for _, theirs := range cmd.ExtraFiles {
		theirs.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("start QEMU: %w", err)
	}
	m.cmd = cmd
	vm.Announce(ctx, m)
	return m, m.monitor.call(ctx, "qmp_capabilities", nil)
}

func (l launch) cell(method jail.Method) jail.Cell {
	cell := jail.Cell{Method: method, Args: l.arguments()}
	switch ram := filepath.Join(l.dir, ramFile); {
	case l.initramfs != "":
		cell.Writeable = append(cell.Writeable, ram)
	case l.readOnlyRAM():
		cell.Readable = append(cell.Readable, ram)
	default:
		cell.ForceReadOnly = ram
	}
	if l.shape.Accel == vm.KVM {
		cell.Writeable = append(cell.Writeable, kvmDevice)
	}
	if l.image != "" {
		cell.Readable = append(cell.Readable, l.image)
	}
	if l.initramfs != "" {
		cell.Readable = append(cell.Readable, l.tools.Kernel, l.initramfs)
	}
	// A QEMU outside /usr has its firmware and libraries beside it.
	if prefix := filepath.Dir(filepath.Dir(l.tools.qemu)); prefix != "/usr" {
		for _, dir := range []string{"share/qemu", "share/seabios", "lib/qemu"} {
			if _, err := os.Stat(filepath.Join(prefix, dir)); err == nil {
				cell.Readable = append(cell.Readable, filepath.Join(prefix, dir))
			}
		}
	}
	return cell
}

// connect makes the descriptors that QEMU inherits, in the order of their numbers.
func (m *machine) connect(cmd *exec.Cmd) error {
	socket := func() (*net.UnixConn, error) {
		conn, theirs, err := osutil.SocketPair()
		if err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
		m.cleanUp = append(m.cleanUp, func() { conn.Close() })
		return conn, nil
	}
	control, err := socket()
	if err != nil {
		return err
	}
	m.monitor = newMonitor(control)
	if m.channel, err = socket(); err != nil || m.disk == nil {
		return err
	}
	nbd, err := socket()
	if err == nil {
		go m.disk.ServeVM(nbd, m.cancel)
	}
	return err
}

func (m *machine) Channel() net.Conn               { return m.channel }
func (m *machine) Origin() vm.Origin               { return m.origin }
func (m *machine) Context() context.Context        { return m.ctx }
func (m *machine) Pause(ctx context.Context) error { return m.monitor.call(ctx, "stop", nil) }

func (m *machine) Resume(ctx context.Context) error {
	if m.standby && m.recheck != nil {
		if err := m.recheck(ctx); err != nil {
			return err
		}
	}
	m.standby = false
	return m.monitor.call(ctx, "cont", nil)
}

func (m *machine) WarmUp(ctx context.Context) error {
	if err := driverutil.WarmUp(ctx, m.channel); err != nil {
		return m.explain(err)
	}
	m.standby = true
	return m.Pause(ctx)
}

func (m *machine) PID() int { return m.cmd.Process.Pid }

func (m *machine) CPUTime() time.Duration {
	used := osutil.CPUTime(m.PID())
	if used > 0 && m.ctx.Err() == nil {
		return used
	}
	select {
	case <-m.exited:
		if state := m.cmd.ProcessState; state != nil {
			return state.UserTime() + state.SystemTime()
		}
	default:
	}
	return used
}

func (m *machine) Close() {
	m.closeOnce.Do(func() {
		m.cancel(errors.New("the VM was closed"))
		if m.cmd != nil {
			_ = m.cmd.Process.Kill()
			<-m.exited
		}
		for _, release := range m.cleanUp {
			release()
		}
	})
}

// explain returns the reason that QEMU died, if it does within a second. Otherwise it returns err, which is often only a broken pipe.
func (m *machine) explain(err error) error {
	if m.cmd == nil {
		return err
	}
	select {
	case <-m.exited:
		return context.Cause(m.ctx)
	case <-time.After(time.Second):
		return err
	}
}

func exitReason(console *driverutil.Console, exit error) error {
	if err := console.Explain(); err != nil {
		return err
	}
	if exit != nil {
		return fmt.Errorf("QEMU ended: %w", exit)
	}
	return errors.New("the VM powered itself off")
}
