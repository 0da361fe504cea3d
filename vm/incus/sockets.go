package incus

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	channelSocket = "channel"
	consoleSocket = "console"
	diskSocket    = "disk"
)

// socketNames is the prefix of the sockets that an instance's QEMU connects to. They exist only while the driver starts the VM.
// So Incus cannot start it by itself, which it tries to do after a reset.
type socketNames string

func (s socketNames) path(socket string) string { return string(s) + "." + socket }

// oneShotListener accepts one connection, and then stops listening.
type oneShotListener struct {
	listener *net.UnixListener
	accepted chan struct{}
	conn     *net.UnixConn // set before accepted is closed, unless nobody came
}

// listenOnce listens at path. If serve is not nil, it gets the connection as soon as that arrives.
func listenOnce(path string, serve func(*net.UnixConn)) (*oneShotListener, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket %s has a path of over %d bytes (give the node a shorter state folder)", path, limit)
	}
	_ = os.Remove(path) // a crash may have left it
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	l := &oneShotListener{listener: listener, accepted: make(chan struct{})}
	go func() {
		l.conn, _ = listener.AcceptUnix()
		listener.Close()
		close(l.accepted)
		if l.conn != nil && serve != nil {
			serve(l.conn)
		}
	}()
	return l, nil
}

// connFrom returns the connection if it is from the process that Incus has started.
func (l *oneShotListener) connFrom(pid int) (*net.UnixConn, error) {
	select {
	case <-l.accepted:
	case <-time.After(10 * time.Second):
		return nil, errors.New("the VM did not connect to the node (Incus must see the state folder at the same path)")
	}
	if l.conn == nil {
		return nil, errors.New("the node could not accept the VM's connection")
	}
	raw, err := l.conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	if int(peer.Pid) != pid {
		return nil, fmt.Errorf("process %d connected in place of the VM's, %d (the node must see the same processes as Incus)", peer.Pid, pid)
	}
	return l.conn, nil
}

func (l *oneShotListener) close() {
	l.listener.Close()
	<-l.accepted
	if l.conn != nil {
		l.conn.Close()
	}
}
