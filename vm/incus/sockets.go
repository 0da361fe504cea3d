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

// socketNames starts the paths that an instance's QEMU connects to. They exist only
// while the driver starts it, so Incus cannot start the VM by itself, as it tries to after a reset.
type socketNames string

func (s socketNames) path(socket string) string { return string(s) + "." + socket }

// door lets one connection in.
type door struct {
	listener *net.UnixListener
	answered chan struct{}
	conn     *net.UnixConn // set before answered is closed, unless nobody came
}

// open has serve, unless it is nil, take the connection at once.
func open(path string, serve func(*net.UnixConn)) (*door, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket %s has a path of over %d bytes (give the node a shorter state folder)", path, limit)
	}
	_ = os.Remove(path) // a crash may have left it
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	d := &door{listener: listener, answered: make(chan struct{})}
	go func() {
		d.conn, _ = listener.AcceptUnix()
		listener.Close()
		close(d.answered)
		if d.conn != nil && serve != nil {
			serve(d.conn)
		}
	}()
	return d, nil
}

// admit returns the connection if it is from the process that Incus has started.
func (d *door) admit(pid int) (*net.UnixConn, error) {
	select {
	case <-d.answered:
	case <-time.After(10 * time.Second):
		return nil, errors.New("the VM did not connect to the node (Incus must see the state folder at the same path)")
	}
	if d.conn == nil {
		return nil, errors.New("the node could not accept the VM's connection")
	}
	raw, err := d.conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	if failed := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); failed != nil || err != nil {
		return nil, errors.Join(failed, err)
	}
	if int(peer.Pid) != pid {
		return nil, fmt.Errorf("process %d connected in place of the VM's, %d (the node must see the same processes as Incus)", peer.Pid, pid)
	}
	return d.conn, nil
}

func (d *door) close() {
	d.listener.Close()
	<-d.answered
	if d.conn != nil {
		d.conn.Close()
	}
}
