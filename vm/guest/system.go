package guest

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

const hostname = "hutch"

// mountAsInContainer mounts the rest of what a container's runtime would.
func mountAsInContainer() error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	// A kernel may have been built without these two.
	_ = mount("mqueue", "/dev/mqueue", "mqueue", plain|unix.MS_NOEXEC, "")
	_ = mount("cgroup", "/sys/fs/cgroup", "cgroup2", plain|unix.MS_NOEXEC, "")
	return errors.Join(mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=0666,mode=0620,gid=5"),
		mount("shm", "/dev/shm", "tmpfs", plain, "mode=1777"))
}

// createSystemFiles adds what programs expect of a system, whatever the image holds.
func createSystemFiles() error {
	errs := []error{
		unix.Sethostname([]byte(hostname)),
		replaceFile("/etc/hostname", []byte(hostname+"\n")),
		replaceFile("/etc/hosts", []byte("127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"+ownAddress.String()+" "+hostname+"\n")),
		replaceFile("/etc/resolv.conf", []byte("nameserver "+resolverAddress+"\n")),
	}
	// Open to all, since an image's user need not be root.
	for _, dir := range []string{"/tmp", channel.TaskDir, channel.OutDir} {
		errs = append(errs, os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777))
	}
	errs = append(errs, os.Chmod("/tmp", 0o777|os.ModeSticky))
	// libvaccel makes /run/user/UID, and no login manager has done that. An image with something else there must still boot.
	if os.MkdirAll("/run/user", 0o755) == nil {
		errs = append(errs, os.Chmod("/run/user", 0o777|os.ModeSticky))
	}
	for link, target := range map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/etc/mtab": "/proc/mounts", selfCommand: self,
	} {
		errs = append(errs, replaceLink(link, target))
	}
	return errors.Join(errs...)
}

// replaceFile writes a file in place of whatever is at path. It does not follow a symlink, since images link such files into a
// /run that does not exist.
func replaceFile(path string, content []byte) error {
	if err := clearPath(path); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

func clearPath(path string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path))
}

func replaceLink(path, target string) error {
	return errors.Join(clearPath(path), os.Symlink(target, path))
}
