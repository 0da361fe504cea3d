package qemu

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

var architectures = map[string]struct{ program, debianPackage, emulatedCPU, kernelOptions string }{
	// Nehalem is x86-64-v2, which images expect, without the vector units that are slow to emulate.
	"amd64": {"qemu-system-x86_64", "qemu-system-x86", "Nehalem-v1", "console=ttyS0 reboot=t tsc=reliable no_timer_check"},
	"arm64": {"qemu-system-aarch64", "qemu-system-arm", "cortex-a72", "console=ttyAMA0"},
}

// The descriptors that QEMU inherits.
const (
	monitorFD = 3 + iota
	channelFD
	diskFD
)

// The files of a template's folder.
const (
	ramFile      = "ram"
	devicesFile  = "devices"
	imageFile    = "image"
	diskFile     = "disk"
	manifestFile = "template.json"
)

// launch is one start of QEMU.
type launch struct {
	tools *tools
	shape shape
	dir   string // the template's folder
	image string // "" for a probe VM, which has no image

	checksums driverutil.Checksums // of a template that is cloned

	initramfs string // set to boot; a launch without it waits for saved state
	cold      bool   // the VM boots for one task, and no template is saved
}

// readOnlyRAM reports whether QEMU can be told to open the file that it clones read-only.
func (l launch) readOnlyRAM() bool { return l.initramfs == "" && l.tools.version.atLeast(8, 2) }

func (l launch) arguments() []string {
	arch, kvm := architectures[l.shape.Arch], l.shape.Accel == vm.KVM
	accel, cpu, gic := "tcg,tb-size=128", arch.emulatedCPU, "2"
	if kvm {
		accel, cpu, gic = "kvm", "host", "host"
	}
	machine := "microvm,acpi=on,pit=on,pic=on,rtc=on"
	if l.shape.NoACPI {
		// The small kernel is told of its devices on the command line. Debian's cannot be.
		machine = "microvm,acpi=off,pit=on,pic=on,rtc=on"
	}
	if l.shape.Arch == "arm64" {
		// Named by version, so that a newer QEMU still loads what this one saved.
		machine = fmt.Sprintf("virt-%v,gic-version=%s,its=off,acpi=off", l.shape.QEMU, gic)
	}
	ram := fmt.Sprintf("memory-backend-file,id=ram,size=%d,mem-path=%s", l.shape.Memory, quote(filepath.Join(l.dir, ramFile)))
	switch {
	case l.cold:
		ram = fmt.Sprint("memory-backend-ram,id=ram,size=", l.shape.Memory)
	case l.initramfs != "":
		ram += ",share=on"
	case l.readOnlyRAM():
		ram += ",share=off,readonly=on,rom=off"
	default:
		ram += ",share=off"
	}

	args := []string{
		l.tools.qemu, "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-machine", machine + ",memory-backend=ram,suppress-vmdesc=on,dump-guest-core=off,mem-merge=off",
		"-accel", accel, "-cpu", cpu, "-smp", fmt.Sprint(l.shape.CPUs),
		"-m", fmt.Sprintf("%dB", l.shape.Memory), "-object", ram,
		"-global", "virtio-mmio.force-legacy=off", "-global", "migration.send-configuration=off",
		"-serial", "stdio",
		"-chardev", fmt.Sprint("socket,id=monitor,fd=", monitorFD), "-mon", "monitor,mode=control",
		"-chardev", fmt.Sprint("socket,id=channel,fd=", channelFD),
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=channel,name=hutch",
	}
	if l.image != "" {
		args = append(args, "-blockdev", "file,node-name=image,read-only=on,locking=off,filename="+quote(l.image),
			"-device", "virtio-blk-device,drive=image,serial=image")
	}
	if l.shape.Disk > 0 {
		args = append(args, "-blockdev", fmt.Sprint("nbd,node-name=scratch,server.type=fd,server.str=", diskFD),
			"-device", "virtio-blk-device,drive=scratch,serial=scratch,logical_block_size=4096,physical_block_size=4096")
	}
	if l.initramfs == "" {
		return append(args, "-S", "-incoming", "defer")
	}
	options := arch.kernelOptions + driverutil.KernelOptions
	if l.shape.Arch == "amd64" && !kvm {
		// On a busy host the guest fails to measure this itself, and then hangs.
		options += fmt.Sprint(" tsc_early_khz=", emulatedTSCKHz())
	}
	return append(args, "-kernel", l.tools.Kernel, "-initrd", l.initramfs, "-append", options)
}

// quote keeps a comma in a path from starting another option.
func quote(path string) string { return strings.ReplaceAll(path, ",", ",,") }
