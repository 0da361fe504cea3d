package upgrade

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/home"
)

// lockVariable names the descriptor of the node's lock across an exec. Every release must know it.
const lockVariable = "HUTCH_LOCK_FD"

// Lock is dir.Lock, unless Exec has handed the lock to this program.
func Lock(dir home.Dir) (*os.File, error) {
	fd, err := strconv.Atoi(os.Getenv(lockVariable))
	_ = os.Unsetenv(lockVariable)
	var handed, own unix.Stat_t
	if err != nil || unix.Fstat(fd, &handed) != nil || unix.Stat(dir.Path("lock"), &own) != nil || handed.Dev != own.Dev || handed.Ino != own.Ino {
		return dir.Lock()
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), dir.Path("lock")), nil
}

// Exec replaces the process with another hutch, and returns only if that fails.
// The lock stays held, or a command that starts a node on demand could get in between.
func Exec(program string, lock *os.File) error {
	if _, err := unix.FcntlInt(lock.Fd(), unix.F_SETFD, 0); err != nil {
		return err
	}
	defer syscall.CloseOnExec(int(lock.Fd()))
	return syscall.Exec(program, append([]string{program}, os.Args[1:]...), append(os.Environ(), fmt.Sprint(lockVariable, "=", lock.Fd())))
}
