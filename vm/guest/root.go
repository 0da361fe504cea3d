package guest

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

const (
	// self is the path at which tasks see this program. /dev is the one folder that no image supplies.
	self        = "/dev/.hutch-guest"
	selfCommand = "/usr/local/bin/hutch-guest"
)

// mountRoot makes the image, under a writable overlay, the root of every process.
func mountRoot(disk bool) (changes changesFolder, err error) {
	if err := mountDisk("image", "/lower", "erofs", unix.MS_RDONLY, ""); err != nil {
		return changes, err
	}
	if disk {
		err = mountDisk("scratch", "/changes", "ext4", unix.MS_NOATIME, "noinit_itable,nobarrier")
	} else {
		// Some memory is left for processes, so that a full overlay gives an error and does not kill the VM.
		err = mount("tmpfs", "/changes", "tmpfs", 0, "size=70%,nr_inodes=0")
	}
	if err == nil {
		changes.fd, err = unix.Open("/changes", unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return changes, err
	}
	return changes, inOrder(
		func() error { return errors.Join(os.Mkdir("/changes/upper", 0o755), os.Mkdir("/changes/work", 0o755)) },
		func() error {
			return mount("overlay", "/merged", "overlay", unix.MS_NOATIME,
				"lowerdir=/lower,upperdir=/changes/upper,workdir=/changes/work,redirect_dir=on")
		},
		func() error { return os.WriteFile(self, nil, 0o755) },
		func() error { return unix.Mount("/init", self, "", unix.MS_BIND, "") },
		func() error { return mount("/dev", "/merged/dev", "", unix.MS_MOVE, "") },
		func() error { return mount("/proc", "/merged/proc", "", unix.MS_MOVE, "") },
		func() error { return mount("/sys", "/merged/sys", "", unix.MS_MOVE, "") },
		func() error { return unix.Chdir("/merged") },
		func() error { return unix.Mount(".", "/", "", unix.MS_MOVE, "") },
		func() error { return unix.Chroot(".") },
		func() error { return mount("devpts", "/dev/pts", "devpts", 0, "ptmxmode=0666,mode=0620") },
		func() error { return mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=1777") },
	)
}

func mountDisk(serial, target, kind string, flags uintptr, options string) error {
	device, err := findDevice("/sys/block/vd*/serial", serial)
	if err != nil {
		return err
	}
	return mount(device, target, kind, flags, options)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// createSystemFiles adds what programs expect of a system, whatever the image holds.
func createSystemFiles() error {
	errs := []error{
		unix.Sethostname([]byte("hutch")),
		replaceFile("/etc/hosts", []byte("127.0.0.1 localhost hutch\n::1 localhost\n")),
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
		selfCommand: self,
	} {
		errs = append(errs, clearPath(link), os.Symlink(target, link))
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
