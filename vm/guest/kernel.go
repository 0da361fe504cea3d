package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm/channel"
)

// startKernel mounts the kernel's own file systems, raises its limits and loads the modules of the initramfs.
func startKernel() error {
	if err := errors.Join(mount("devtmpfs", "/dev", "devtmpfs", 0, ""), mount("proc", "/proc", "proc", 0, ""),
		mount("sysfs", "/sys", "sysfs", 0, "")); err != nil {
		return err
	}
	if err := raiseLimits(); err != nil {
		return err
	}
	modules, _ := filepath.Glob("/modules/*.ko") // numbered in loading order
	for _, module := range modules {
		code, err := os.ReadFile(module)
		if err == nil {
			err = unix.InitModule(code, "")
		}
		if err != nil {
			return fmt.Errorf("load %s: %w", module, err)
		}
	}
	return os.RemoveAll("/modules")
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

// findDevice waits for the device whose sysfs attribute has the given value.
func findDevice(pattern, value string) (string, error) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		attributes, _ := filepath.Glob(pattern)
		for _, attribute := range attributes {
			if found, _ := os.ReadFile(attribute); strings.TrimSpace(string(found)) == value {
				return "/dev/" + filepath.Base(filepath.Dir(attribute)), nil
			}
		}
	}
	return "", fmt.Errorf("no virtio device is named %q: the kernel needs virtio-mmio, virtio-console and virtio-blk", value)
}

// port is the virtio-serial port.
type port struct{ *os.File }

func openPort() (port, error) {
	device, err := findDevice("/sys/class/virtio-ports/*/name", "hutch")
	if err != nil {
		return port{}, err
	}
	file, err := os.OpenFile(device, os.O_RDWR, 0)
	return port{file}, err
}

// Read waits through the end of file that the kernel reports while no host is connected.
func (p port) Read(buffer []byte) (int, error) {
	for {
		if n, err := p.File.Read(buffer); n > 0 {
			return n, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// setClockAndSeed sets the clock and reseeds the random generator, so that clones of one template differ. A write to
// /dev/urandom would not do: only these two ioctls rekey the generator at once.
func setClockAndSeed(wake channel.Wake) error {
	now := unix.NsecToTimespec(wake.UnixNano)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(random)
	var pool struct {
		bits, size int32
		seed       [64]byte
	}
	pool.size = int32(copy(pool.seed[:], wake.Seed))
	pool.bits = 8 * pool.size
	if err := ioctl(random, unix.RNDADDENTROPY, unsafe.Pointer(&pool)); err != nil {
		return fmt.Errorf("add entropy: %w", err)
	}
	if err := ioctl(random, unix.RNDRESEEDCRNG, nil); err != nil {
		return fmt.Errorf("reseed: %w", err)
	}
	return nil
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
