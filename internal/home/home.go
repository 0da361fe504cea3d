// Package home says where a node keeps its state, and where hutch's own files are.
package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/durable"
)

// Dir is a node's state folder.
type Dir string

// Service is the folder of the node that the package installs.
const Service = Dir("/var/lib/hutch")

const (
	serviceConfig = "/etc/hutch/hutch.yaml"
	serviceUnit   = "/usr/lib/systemd/system/hutch.service"
	socketName    = "hutch.sock"
)

// Find returns $HUTCH_HOME; or else Service, where there is one; or else the user's own.
// A service that is only stopped still counts, or its secrets and tasks would go to another node.
func Find() (Dir, error) {
	if os.Getenv("HUTCH_HOME") == "" && (exists(serviceUnit) || exists(Service.Path(socketName))) {
		return Service, nil
	}
	return Own()
}

// Own is the caller's folder, even beside a service: $HUTCH_HOME, or else one in XDG's state folder.
func Own() (Dir, error) {
	if chosen := os.Getenv("HUTCH_HOME"); chosen != "" {
		absolute, err := filepath.Abs(chosen)
		return Dir(absolute), err
	}
	user, err := os.UserHomeDir()
	if state := os.Getenv("XDG_STATE_HOME"); err == nil || state != "" {
		return Dir(filepath.Join(cmp.Or(state, filepath.Join(user, ".local/state")), "hutch")), nil
	}
	return "", fmt.Errorf("no state folder: %w (set HUTCH_HOME)", err)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Path is a name within the folder.
func (d Dir) Path(name ...string) string { return filepath.Join(string(d), filepath.Join(name...)) }

// Config is the node's hutch.yaml.
func (d Dir) Config() string {
	if d == Service {
		return serviceConfig
	}
	return d.Path("hutch.yaml")
}

// Make creates the folder. Other users can reach the socket in it, and read nothing.
func (d Dir) Make() error {
	if d == Service && !d.Free() {
		// Even root is refused: the service could not read what root left there.
		return fmt.Errorf("%s is the service's (start that with systemctl start hutch, or set HUTCH_HOME for a node of your own)", d)
	}
	return os.MkdirAll(string(d), 0o711)
}

// Mine reports whether a command may start a node in the folder: it is not the service's, nor another user's.
func (d Dir) Mine() bool { return d != Service && d.Free() }

// Free reports whether the folder is the caller's, or does not exist yet.
func (d Dir) Free() bool {
	var stat unix.Stat_t
	return unix.Stat(string(d), &stat) != nil || int(stat.Uid) == os.Getuid()
}

// ErrLocked means that a node is running in the folder.
var ErrLocked = errors.New("a node is already running")

// Lock keeps other nodes out until the file is closed or the process ends.
func (d Dir) Lock() (*os.File, error) {
	file, err := os.OpenFile(d.Path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// Unlike flock, this kind is not held by a child between its fork and its exec.
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		file.Close()
		return nil, fmt.Errorf("%w in %s (see hutch status; hutch stop ends it)", ErrLocked, d)
	}
	return file, nil
}

// Locked reports whether another process has the lock, as far as the caller may know.
func (d Dir) Locked() bool {
	file, err := os.Open(d.Path("lock"))
	if err != nil {
		return false
	}
	defer file.Close()
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

// Listen makes the node's socket. The caller holds the lock. Anyone may connect:
// the node asks the kernel who it is.
func (d Dir) Listen() (listener *net.UnixListener, err error) {
	d.RemoveSocket()
	if err := d.withSocket(func(path string) error {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	}); err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, os.Chmod(d.Path(socketName), 0o666)
}

// RemoveSocket is for a node that is stopping.
func (d Dir) RemoveSocket() { _ = os.Remove(d.Path(socketName)) }

// Dial connects to the node.
func (d Dir) Dial(ctx context.Context) (conn net.Conn, err error) {
	err = d.withSocket(func(path string) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// withSocket gives the socket a short name, since an address holds only 108 bytes.
func (d Dir) withSocket(use func(path string) error) error {
	fd, err := unix.Open(string(d), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: string(d), Err: err}
	}
	defer unix.Close(fd)
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", fd, socketName))
}

// Assets is the folder of the guest kernel, hutch-guest and the built-in images.
func Assets() (string, error) {
	self, err := os.Executable()
	return filepath.Join(filepath.Dir(filepath.Dir(self)), "lib", "hutch", runtime.GOARCH), err
}

// ReleaseVersion is the version that make release or make deb gave this hutch. One that was built from source has none.
func ReleaseVersion() string {
	assets, _ := Assets()
	version, _ := os.ReadFile(filepath.Join(assets, "version"))
	return strings.TrimSpace(string(version))
}

const restoringMark = "restoring"

// WhileRestoring marks the folder until swap has succeeded, so that nothing starts on half of a backup.
func (d Dir) WhileRestoring(swap func() error) error {
	if err := durable.WriteFile(d.Path(restoringMark), nil); err != nil {
		return err
	}
	if err := errors.Join(swap(), durable.Sync(string(d))); err != nil {
		return err
	}
	return errors.Join(os.Remove(d.Path(restoringMark)), durable.Sync(string(d)))
}

// CheckRestored refuses a folder in which a restore was cut off.
func (d Dir) CheckRestored() error {
	if exists(d.Path(restoringMark)) {
		return fmt.Errorf("a restore into %s was cut off (run hutch restore again)", d)
	}
	return nil
}
