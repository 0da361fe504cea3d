package incus

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/osutil"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// machine is one run of an instance.
type machine struct {
	// Set by newMachine.
	client
	name   string
	origin vm.Origin
	disk   *scratch.Disk // nil without one
	random func() string
	ctx    context.Context
	cancel context.CancelCauseFunc

	// Set while it starts.
	memory  int64
	pid     int
	channel *pausableConn
	cleanUp []func()

	saved     atomic.Bool  // it has snapshots, and so is kept when it ends
	used      atomic.Int64 // its processor time when last asked
	closeOnce sync.Once
}

// newMachine returns a machine that owns disk, which may be nil.
func (d *Driver) newMachine(c client, name string, files bootFiles, disk *scratch.Disk) *machine {
	m := &machine{client: c, name: name, origin: vm.Origin{Template: TemplatePrefix + name, Accel: vm.KVM}, disk: disk, random: d.random}
	m.ctx, m.cancel = context.WithCancelCause(context.Background())
	m.cleanUp = []func(){disk.Close, d.inUse.Hold(name), d.inUse.Hold(files.name())}
	return m
}

// launch listens on the VM's sockets while start has Incus run QEMU. The caller holds the driver's lock, since an instance and
// its copies have the same socket paths.
func (m *machine) launch(ctx context.Context, sockets socketNames, start func() error) error {
	wanted := map[string]func(*net.UnixConn){channelSocket: nil, consoleSocket: m.watchConsole}
	if m.disk != nil {
		wanted[diskSocket] = func(conn *net.UnixConn) { m.disk.ServeVM(conn, m.cancel) }
	}
	listeners := map[string]*oneShotListener{}
	for socket, serve := range wanted {
		listener, err := listenOnce(sockets.path(socket), serve)
		if err != nil {
			return err
		}
		listeners[socket] = listener
		m.cleanUp = append(m.cleanUp, listener.close)
	}
	if err := start(); err != nil {
		return err
	}
	var state struct{ PID int }
	if err := m.get(ctx, instancePath(m.name)+"/state", &state); err != nil {
		return err
	}
	for socket, listener := range listeners {
		conn, err := listener.connFrom(state.PID)
		if err != nil {
			return m.explain(err)
		}
		if socket == channelSocket {
			m.channel = newPausableConn(conn)
			context.AfterFunc(m.ctx, func() { m.channel.Close() })
		}
	}
	m.pid = state.PID
	vm.Announce(ctx, m)
	return nil
}

// watchConsole reads the guest's console, which closes when QEMU ends.
func (m *machine) watchConsole(conn *net.UnixConn) {
	console := driverutil.Console{End: m.cancel}
	_, _ = io.Copy(&console, conn)
	m.cancel(cmp.Or(console.Explain(), errors.New("the VM was stopped in Incus, or powered itself off")))
}

func (m *machine) Channel() net.Conn        { return m.channel }
func (m *machine) Origin() vm.Origin        { return m.origin }
func (m *machine) Context() context.Context { return m.ctx }

func (m *machine) Pause(ctx context.Context) error { return m.setState(ctx, m.name, "freeze") }

func (m *machine) Resume(ctx context.Context) error {
	err := m.setState(ctx, m.name, "unfreeze")
	m.channel.setPaused(err != nil)
	return err
}

func (m *machine) WarmUp(ctx context.Context) error {
	if err := driverutil.WarmUp(ctx, m.channel); err != nil {
		return m.explain(err)
	}
	return m.Pause(ctx)
}

// PID returns 0, so that the VM is not throttled: its process belongs to Incus, which offers no way to do that.
func (m *machine) PID() int { return 0 }

func (m *machine) CPUTime() time.Duration {
	if now := osutil.CPUTime(m.pid); now > 0 && m.pid > 0 && m.ctx.Err() == nil {
		m.used.Store(int64(now))
	}
	return time.Duration(m.used.Load())
}

func (m *machine) Close() {
	m.closeOnce.Do(func() {
		m.CPUTime()
		m.cancel(errors.New("the VM was closed"))
		if err := m.stopInstance(m.name, m.saved.Load()); err != nil {
			slog.Warn("an instance is left until the next task starts", "error", err)
		}
		for _, release := range m.cleanUp {
			release()
		}
	})
}

// explain returns the reason that the VM ended, if it does within a second. Otherwise it returns err, which is often only a broken pipe.
func (m *machine) explain(err error) error {
	select {
	case <-m.ctx.Done():
		return context.Cause(m.ctx)
	case <-time.After(time.Second):
		return err
	}
}
