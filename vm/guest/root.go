package guest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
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
		mountAsInContainer,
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
