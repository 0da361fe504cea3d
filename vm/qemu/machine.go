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

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/kit"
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
	gone    chan struct{}

	shape shape

	recheck func(context.Context) error // of a clone's template; nil after a cold boot
	standby bool                        // between WarmUp and Resume

	memory    *memory // nil until ram is called
	cleanUp   []func()
	closeOnce sync.Once
}

// start takes over disk, also if it fails.
func (d *Driver) start(ctx context.Context, l launch, disk *scratch.Disk) (_ *machine, err error) {
	m := &machine{shape: l.shape, disk: disk, gone: make(chan struct{})}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	if disk != nil {
		m.cleanUp = append(m.cleanUp, disk.Close)
	}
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
	cmd, console := l.cell(method).Command(), &kit.Console{End: m.cancel}
	cmd.Stdout, cmd.Stderr = console, console
	err = m.connect(cmd)
	if err == nil {
		err = jail.Start(cmd, func(exit error) {
			m.cancel(whyEnded(console, exit))
			close(m.gone)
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
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		ours := os.NewFile(uintptr(pair[0]), "qemu")
		defer ours.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, os.NewFile(uintptr(pair[1]), "qemu"))
		conn, err := net.FileConn(ours)
		if err != nil {
			return nil, err
		}
		m.cleanUp = append(m.cleanUp, func() { conn.Close() })
		return conn.(*net.UnixConn), nil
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
		go m.serveDisk(nbd)
	}
	return err
}

func (m *machine) serveDisk(conn net.Conn) {
	defer conn.Close()
	var failedFile *os.PathError
	if err := m.disk.Serve(conn); errors.As(err, &failedFile) {
		m.cancel(fmt.Errorf("the scratch disk failed: %w", err))
	}
}

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("devices", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "devices"), nil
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
	if err := kit.WarmUp(ctx, m.channel); err != nil {
		return m.explain(err)
	}
	m.standby = true
	return m.Pause(ctx)
}

func (m *machine) PID() int { return m.cmd.Process.Pid }

func (m *machine) CPUTime() time.Duration {
	used := kit.CPUTime(m.PID())
	if used > 0 && m.ctx.Err() == nil {
		return used
	}
	select {
	case <-m.gone:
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
			<-m.gone
		}
		for _, release := range m.cleanUp {
			release()
		}
	})
}

// explain prefers the reason that QEMU died to the broken pipe that showed it.
func (m *machine) explain(err error) error {
	if m.cmd == nil {
		return err
	}
	select {
	case <-m.gone:
		return context.Cause(m.ctx)
	case <-time.After(time.Second):
		return err
	}
}

func whyEnded(console *kit.Console, exit error) error {
	if err := console.Explain(); err != nil {
		return err
	}
	if exit != nil {
		return fmt.Errorf("QEMU ended: %w", exit)
	}
	return errors.New("the VM powered itself off")
}
