// Package jail starts a program that has no network, sees only the files that
// it is given, and dies with its parent. It needs no root.
//
// The parent starts a copy of itself, which confines itself and then becomes the program.
package jail

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Method is how files are hidden. Both add the same seccomp filter.
type Method string

// Namespaces is preferred. Landlock serves where users may not make them, as on Ubuntu 24.04.
const (
	Namespaces Method = "namespaces"
	Landlock   Method = "landlock"
)

// Cell is what a confined program gets, beside the system's programs and libraries.
type Cell struct {
	Method    Method
	Args      []string // Args[0] is an absolute path
	Readable  []string // absolute paths; a link stands for what it leads to
	Writeable []string // in a folder, files can also be made and removed
	Env       []string
	// Hardware shows what /proc and /sys say of the processors and devices, which numeric libraries look for.
	// Under Namespaces it also allows Unix sockets, which CUDA wants, and which have nothing to reach there.
	Hardware bool
	// NameThreads, with Hardware, lets the program write in /proc/self/task. NVIDIA's driver names its threads there, and from
	// version 570 on does not start if that fails.
	NameThreads bool
	// Linger keeps a cell that has no program, for ReadOnly.
	Linger bool
	// ListenIn is set by AllowSocket.
	ListenIn string
	// Scratch is a folder in memory, for the program alone. Only Namespaces can give it.
	Scratch string
	// ForceReadOnly is a file that the program insists on opening for writing. Every open with O_RDWR and without
	// O_CREAT or O_CLOEXEC, whatever its path, gives it this file, read-only. The file also replaces standard input.
	ForceReadOnly string
}

// system is what a program needs in order to start. /usr is not given whole: a home may be in /usr/local.
var system = []string{
	"/usr/lib", "/usr/lib64", "/usr/share", "/lib", "/lib64", "/etc/ld.so.cache", alternatives, "/dev/urandom",
}

// alternatives holds only links. Debian's links to BLAS, cuDNN and CUDA lead through it.
const alternatives = "/etc/alternatives"

// hardware is the parts of /sys that have nothing mounted under them.
var hardware = []string{"/sys/devices", "/sys/bus", "/sys/class", "/sys/dev", "/sys/module"}

const helperName = "hutch-jail"

// init is the helper's entry, so that every binary that links this package can be one.
func init() {
	if len(os.Args) != 2 || os.Args[0] != helperName {
		return
	}
	var cell Cell
	err := json.Unmarshal([]byte(os.Args[1]), &cell)
	if err == nil {
		err = cell.enter()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "confine with %s: %v\n", cell.Method, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Choose returns the first method that works for this user.
func Choose() (Method, error) {
	var failures []string
	for _, method := range []Method{Namespaces, Landlock} {
		output, err := Cell{Method: method}.Command().CombinedOutput()
		if err == nil {
			return method, nil
		}
		failures = append(failures, strings.TrimSpace(fmt.Sprintf("%s: %v %s", method, err, output)))
	}
	return "", fmt.Errorf("cannot confine QEMU or hutch-infer (allow user namespaces, or enable Landlock): %s", strings.Join(failures, "; "))
}

// Command is to be started with Start.
func (c Cell) Command() *exec.Cmd {
	const nobody = 65534
	description, _ := json.Marshal(c)
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	if c.Method == Namespaces {
		attributes.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getgid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{helperName, string(description)},
		Env: []string{}, Dir: "/", SysProcAttr: attributes,
	}
}

// Start runs cmd, and calls exited with the result of waiting for it.
func Start(cmd *exec.Cmd, exited func(error)) error {
	started := make(chan error)
	go func() {
		// The child dies with the thread that started it, so that thread is kept for it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			exited(cmd.Wait())
		}
	}()
	return <-started
}

// enter runs on the main thread, where package init is locked.
func (c Cell) enter() error {
	if len(c.Args) > 0 {
		c.Readable = append(c.Readable, c.Args[0])
	}
	if c.ForceReadOnly != "" {
		c.Readable = append(c.Readable, c.ForceReadOnly)
	}
	if c.ListenIn != "" {
		c.Writeable = append(c.Writeable, c.ListenIn)
	}
	c.Writeable = append(c.Writeable, os.DevNull)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	hide := c.pivot
	if c.Method == Landlock {
		hide = c.landlock
	}
	for _, step := range []func() error{hide, c.openAsStdin, dropCapabilities, c.filterSystemCalls} {
		if err := step(); err != nil {
			return err
		}
	}
	switch {
	case c.Linger:
		return linger()
	case len(c.Args) == 0:
		return nil
	}
	return unix.Exec(c.Args[0], c.Args, c.Env)
}

// dropCapabilities is final: with no new privileges, not even root regains them by exec.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// eachPath calls allow for every path that the cell may see, the system's first.
func (c Cell) eachPath(allow func(path string, writeable bool) error) error {
	present := slices.Clone(system)
	if c.Hardware {
		chosen, _ := filepath.Glob(alternatives + "/*.so*") // a chosen library may be anywhere, such as in /opt
		present = slices.Concat(present, hardware, chosen)
	}
	if c.Hardware && c.Method == Landlock {
		present = append(present, "/proc/cpuinfo", "/proc/meminfo", "/proc/devices", "/proc/modules", "/proc/driver", "/proc/self",
			"/proc/sys/vm/mmap_min_addr")
	}
	present = slices.DeleteFunc(present, func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
	for _, path := range slices.Concat(present, c.Readable, c.Writeable) {
		if err := allow(path, slices.Contains(c.Writeable, path)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}
