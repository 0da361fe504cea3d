package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/vm"
)

func TestABootOnAFullDiskSaysSoAndLeavesNothing(t *testing.T) {
	skipIfShort(t)
	const inside = "HUTCH_TEST_MAY_MOUNT"
	if os.Getenv(inside) == "" {
		again := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), inside+"=1")
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("in a user namespace, which this test needs for its small disks: %v\n%s", err, output)
		}
		return
	}
	for what, c := range map[string]struct{ room, disk int64 }{
		"the scratch disk": {16 << 10, 64 << 20},
		"the initramfs":    {1 << 20, 0},
		"the RAM":          {32 << 20, 0},
	} {
		d, spec := newDriver(t, runtime.GOARCH)
		d.dir, spec.Disk, spec.Accel = t.TempDir(), c.disk, vm.Emulated
		must(t, unix.Mount("small", d.dir, "tmpfs", 0, fmt.Sprint("size=", c.room)))
		_, err := d.Start(t.Context(), spec)
		if !errors.Is(err, unix.ENOSPC) || !strings.Contains(err.Error(), "the disk is full: write "+d.dir+":") {
			t.Errorf("with no room for %s: %v", what, err)
		}
		var disk unix.Statfs_t
		must(t, unix.Statfs(d.dir, &disk))
		if left, _ := os.ReadDir(d.dir); len(left) > 0 || disk.Bfree != disk.Blocks {
			t.Errorf("with no room for %s, %v and %d blocks are left behind", what, left, disk.Blocks-disk.Bfree)
		}
		must(t, unix.Unmount(d.dir, 0))
	}
}
