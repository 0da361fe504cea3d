package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// tools are the files that a VM boots from.
type tools struct {
	driverutil.Boot
	qemu  string
	stamp string // changes when any of them does

	version    version
	bootDigest string // of the kernel, its modules and hutch-guest
}

// version is QEMU's major and minor version.
type version [2]int

func (v version) atLeast(major, minor int) bool {
	return slices.Compare(v[:], []int{major, minor}) >= 0
}

func (v version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }

// oldestQEMU is that of JetPack 6.
var oldestQEMU = version{6, 2}

// findTools searches on every call, so that an upgrade needs no restart. It hashes the files only when they have changed.
func (d *Driver) findTools() (*tools, error) {
	program := architectures[d.arch].program
	qemu, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%s is not installed (install %s, or run make setup)", program, architectures[d.arch].debianPackage)
	}
	t := &tools{}
	if t.qemu, err = driverutil.RealPath(qemu); err != nil {
		return nil, err
	}
	if t.Boot, err = driverutil.FindBoot(d.assets); err != nil {
		return nil, err
	}
	t.stamp = driverutil.Stamp(t.qemu) + t.Stamp

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tools != nil && d.tools.stamp == t.stamp {
		return d.tools, nil
	}
	banner, err := exec.Command(t.qemu, "--version").Output()
	numbers := regexp.MustCompile(`version (\d+)\.(\d+)`).FindSubmatch(banner)
	if numbers == nil {
		return nil, errors.Join(fmt.Errorf("%s --version printed %q", t.qemu, banner), err)
	}
	t.version[0], _ = strconv.Atoi(string(numbers[1]))
	t.version[1], _ = strconv.Atoi(string(numbers[2]))
	if !t.version.atLeast(oldestQEMU[0], oldestQEMU[1]) {
		return nil, fmt.Errorf("%s is version %v, and hutch needs %v or later", t.qemu, t.version, oldestQEMU)
	}
	if t.bootDigest, err = t.Digest(); err != nil {
		return nil, err
	}
	d.tools = t
	return t, nil
}

// shape is that of a VM of one processor on these tools, for the caller to fill in.
func (t *tools) shape(arch string, accel vm.Accel) shape {
	return shape{
		Arch: arch, Accel: accel, QEMU: t.version, Boot: t.bootDigest,
		NoACPI: t.Small && arch == "amd64", CPUs: 1,
	}
}

// environment identifies all that a probe's outcome depends on: this boot of the host, QEMU's version and the guest's files.
func (t *tools) environment() string {
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%.36s %v %s", bootID, t.version, t.bootDigest)
}
