package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pivot leaves the process in an empty, read-only root that holds only the cell's paths.
func (c Cell) pivot() error {
	const root = "/proc" // any folder will do that exists and holds none of the paths
	var processors []byte
	if c.Hardware {
		processors, _ = os.ReadFile("/proc/cpuinfo") // while it can be seen
	}
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		unix.Mount("tmpfs", root, "tmpfs", unix.MS_NOSUID, "size=1m")); err != nil {
		return err
	}
	if err := c.eachPath(func(path string, writeable bool) error { return bind(path, followLinks(root, path), writeable) }); err != nil {
		return err
	}
	if c.Hardware {
		if err := c.mountProc(root+"/proc", processors); err != nil {
			return err
		}
	}
	if c.Scratch != "" {
		if err := errors.Join(os.MkdirAll(root+c.Scratch, 0o755), unix.Mount("tmpfs", root+c.Scratch, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "")); err != nil {
			return err
		}
	}
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"), makeReadOnly("/"))
}

// mountProc shows the cell's own processes. In a container that is not allowed, and it gets only cpuinfo.
func (c Cell) mountProc(at string, processors []byte) error {
	if err := errors.Join(os.MkdirAll(at, 0o755), os.WriteFile(at+"/cpuinfo", processors, 0o444)); err != nil {
		return err
	}
	mounted := unix.Mount("proc", at, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "") == nil
	if !mounted {
		return nil
	}
	if c.NameThreads {
		if err := unix.Mount(at+"/self/task", at+"/self/task", "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	// The rest must be read-only: where the node runs as root, /proc/sys would let the program change the kernel's settings.
	return makeReadOnly(at)
}

// followLinks returns the place to which path will lead once root is the root. The kernel would still resolve an absolute link
// against the old one.
func followLinks(root, path string) string {
	const maxLinks = 40 // as in the kernel
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(root + next)
		if err != nil || links == maxLinks {
			at = next
			continue
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		links++
		rest = append(strings.Split(target, "/"), rest...)
	}
	return root + at
}

func bind(source, target string, writeable bool) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	shown, missing := os.Stat(target)
	if missing == nil && os.SameFile(info, shown) && !writeable {
		return nil
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if missing != nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o600))
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil || writeable {
		return err
	}
	return makeReadOnly(target)
}

func makeReadOnly(mountPoint string) error {
	var mounted unix.Statfs_t
	if err := unix.Statfs(mountPoint, &mounted); err != nil {
		return err
	}
	// A namespace may not lift these, so they have to be repeated.
	locked := uintptr(mounted.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	return unix.Mount("", mountPoint, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|locked, "")
}

// landlock refuses the process every path but the cell's.
func (c Cell) landlock() error {
	const everything = unix.LANDLOCK_ACCESS_FS_MAKE_SYM<<1 - 1 // that the first version knows
	handled := uint64(everything)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	err := c.eachPath(func(path string, writeable bool) error { return addRule(ruleset, path, writeable) })
	if err == nil && c.Hardware && c.NameThreads {
		err = addRule(ruleset, "/proc/self/task", true)
	}
	if err != nil {
		return err
	}
	_, _, errno = unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0)
	return asError(errno)
}

func addRule(ruleset uintptr, path string, writeable bool) error {
	const (
		read   = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE
		change = unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
			unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR
	)
	flags := unix.O_PATH | unix.O_CLOEXEC
	if strings.HasPrefix(path, "/proc/") {
		// A rule is tied to an inode, and /proc makes a new one for a name that has left the kernel's cache. An open name stays.
		flags = unix.O_PATH
	}
	fd, err := unix.Open(path, flags, 0)
	if err != nil {
		return err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: read, Parent_fd: int32(fd)}
	if writeable {
		rule.Allowed_access |= unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		rule.Allowed_access |= unix.LANDLOCK_ACCESS_FS_READ_DIR
		if writeable {
			rule.Allowed_access |= change
		}
	}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return asError(errno)
}

func asError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
