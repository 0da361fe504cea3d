// Package osutil has the system calls that several programs need: for a child process, and for a large temporary file.
package osutil

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// SocketPair returns a connection, and its other end as a file for a child to inherit.
func SocketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	file, theirs := os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// CPUTime is the processor time that a process of any user has taken. It is 0 once the process is gone.
func CPUTime(pid int) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &used) // the clock id that clock_getcpuclockid would give
	return time.Duration(used.Nano())
}
