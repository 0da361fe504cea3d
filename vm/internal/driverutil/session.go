package driverutil

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/vm/channel"
)

// WithSession opens a session with a guest for the length of talk. It leaves the port open for the next session.
func WithSession(ctx context.Context, port net.Conn, talk func(*channel.Session) error) error {
	conn := &borrowedConn{Conn: port}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	session, err := channel.Connect(ctx, conn, 1, func(*channel.Stream) {})
	if err != nil {
		return err
	}
	defer session.Close()
	if err := talk(session); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// BootGuest has a hutch-guest that has just started mount its root and set up its network.
func BootGuest(ctx context.Context, port net.Conn, hasDisk bool) error {
	return WithSession(ctx, port, func(session *channel.Session) error {
		return session.Call(ctx, channel.KindBoot, channel.Boot{Wake: channel.NewWake(), Disk: hasDisk})
	})
}

// execute runs a command in the guest, and discards its output.
func execute(ctx context.Context, session *channel.Session, args ...string) (channel.Exit, error) {
	stream, err := session.Open(ctx, channel.KindExec, channel.Exec{Args: args, Dir: "/"})
	if err != nil {
		return channel.Exit{}, err
	}
	defer stream.Close()
	return stream.Output(func(channel.Record) error { return nil })
}

// CheckTimer has a guest sleep, and fails unless it wakes. Some hosts restore guests that answer but have lost their timer.
func CheckTimer(ctx context.Context, port net.Conn, length, timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("a restored guest did not wake in %v", timeout))
	defer cancel()
	return WithSession(ctx, port, func(session *channel.Session) error {
		exit, err := execute(ctx, session, "sleep", fmt.Sprint(length.Seconds()))
		if err == nil && exit.Code != 0 {
			err = fmt.Errorf("in a restored guest, sleep ended with code %d", exit.Code)
		}
		return err
	})
}

// WarmUp runs a trivial command, which faults in the pages that any command needs and, under emulation, has their code
// translated. If the image has no shell the guest is warmed less, and that is not an error.
func WarmUp(ctx context.Context, port net.Conn) error {
	ctx, cancel := WithBootDeadline(ctx)
	defer cancel()
	// Two sessions, so that the guest's code for replacing a session is warm when the task connects.
	for range 2 {
		if err := WithSession(ctx, port, func(session *channel.Session) error {
			wakeErr := session.Call(ctx, channel.KindWake, channel.NewWake())
			_, err := execute(ctx, session, "sh", "-c", "env true")
			return cmp.Or(wakeErr, err)
		}); err != nil {
			return err
		}
	}
	return nil
}

// borrowedConn is a connection whose Close ends its reads and writes, but leaves the real one open.
type borrowedConn struct {
	net.Conn
	inUse    sync.RWMutex
	returned atomic.Bool
	once     sync.Once
}

func (b *borrowedConn) Read(p []byte) (int, error)  { return b.use(b.Conn.Read, p) }
func (b *borrowedConn) Write(p []byte) (int, error) { return b.use(b.Conn.Write, p) }

func (b *borrowedConn) use(transfer func([]byte) (int, error), p []byte) (int, error) {
	b.inUse.RLock()
	defer b.inUse.RUnlock()
	if b.returned.Load() {
		return 0, net.ErrClosed
	}
	return transfer(p)
}

func (b *borrowedConn) Close() error {
	b.once.Do(func() {
		b.returned.Store(true)
		_ = b.SetDeadline(time.Now())
		b.inUse.Lock()
		defer b.inUse.Unlock()
		_ = b.SetDeadline(time.Time{})
	})
	return nil
}
