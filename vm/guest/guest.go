// Package guest is the program inside a task's VM. It prepares the system, runs
// the steps and turns their connections into streams on the channel. It decides
// nothing: the host treats it as hostile.
package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/hutch/hutch/vm/channel"
)

// Main runs as init if this is PID 1, and else as a command. It returns the exit code.
func Main(args []string) int {
	run := func() error { return command(args) }
	if os.Getpid() == 1 {
		run = serve
	}
	var code exitCode
	if err := run(); errors.As(err, &code) {
		return int(code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "hutch-guest:", err)
		return 1
	}
	return 0
}

type guest struct {
	host      hostLink
	processes processes
	changes   changesFolder // set at boot
	workspace workspace
}

func serve() error {
	if err := startKernel(); err != nil {
		return err
	}
	port, err := openPort()
	if err != nil {
		return err
	}
	g := &guest{host: hostLink{changed: make(chan struct{})}}
	g.processes.reapForever()
	return channel.Serve(port, g.host.begin, func(stream *channel.Stream) { stream.Finish(g.handle(stream)) })
}

func (g *guest) handle(stream *channel.Stream) error {
	switch stream.Kind() {
	case channel.KindBoot:
		return call(stream, g.boot)
	case channel.KindWake:
		return call(stream, g.wake)
	case channel.KindExec:
		return call(stream, g.processes.exec)
	case channel.KindPut:
		return call(stream, putFiles)
	case channel.KindGet:
		return call(stream, getFiles)
	case channel.KindWorkspace:
		return call(stream, g.putWorkspace)
	case channel.KindChanges:
		return call(stream, g.getChanges)
	case channel.KindForward:
		return call(stream, forward)
	}
	return channel.ErrUnknownKind(stream.Kind())
}

func call[Message any](stream *channel.Stream, handler func(*channel.Stream, Message) error) error {
	var message Message
	if err := stream.Receive(&message); err != nil {
		return err
	}
	return handler(stream, message)
}

func (g *guest) boot(_ *channel.Stream, boot channel.Boot) (err error) {
	if err := setClockAndSeed(boot.Wake); err != nil {
		return err
	}
	if g.changes, err = mountRoot(boot.Disk); err != nil {
		return err
	}
	g.processes.memory.hasDisk.Store(boot.Disk)
	go g.processes.memory.watch()
	ca, err := newAuthority()
	if err != nil {
		return err
	}
	if err := errors.Join(createSystemFiles(), installCA(ca.pem)); err != nil {
		return err
	}
	return errors.Join(startNetwork(&g.host, ca), serveVaccel(&g.host))
}

func (g *guest) wake(_ *channel.Stream, wake channel.Wake) error { return setClockAndSeed(wake) }

// hostLink holds the guest's session with the host, which each restore replaces.
type hostLink struct {
	mu      sync.Mutex
	session *channel.Session
	changed chan struct{} // closed and replaced with each session
}

func (l *hostLink) begin(session *channel.Session) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.session, l.changed = session, make(chan struct{})
}

// open starts a stream, and waits out a restore that is under way.
func (l *hostLink) open(ctx context.Context, kind channel.Kind, message any) (*channel.Stream, error) {
	for {
		l.mu.Lock()
		session, changed := l.session, l.changed
		l.mu.Unlock()
		stream, err := session.Open(ctx, kind, message)
		if !errors.Is(err, channel.ErrRestored) {
			return stream, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ask opens a stream and reads its first answer, asking again after a restore.
func (l *hostLink) ask(ctx context.Context, kind channel.Kind, message, answer any) (*channel.Stream, error) {
	for {
		stream, err := l.open(ctx, kind, message)
		if err != nil {
			return nil, err
		}
		if err = stream.Receive(answer); err == nil {
			return stream, nil
		}
		stream.Close()
		if !errors.Is(err, channel.ErrRestored) {
			return nil, err
		}
	}
}
