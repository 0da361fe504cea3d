package doctor

import (
	"errors"
	"io/fs"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/qemu"
)

// checkVMs stops at the first fault that stops every VM, since the rest would only repeat it.
func checkVMs(e qemu.Examination) []Finding {
	if e.QEMU != nil {
		return []Finding{found(Failure, "qemu-unusable", "%v", e.QEMU).
			remedy("Install QEMU 6.2 or later: qemu-system-arm on a board, qemu-system-x86 on a PC. " +
				"JetPack 4 and 5 have older ones (see docs/guides/jetson.md).")}
	}
	if e.Guest != nil {
		return []Finding{guestMissing(e.Guest)}
	}
	findings := []Finding{found(OK, "qemu-ok", "QEMU %s", e.Version), checkGuest(e)}
	if e.Confinement != nil {
		return append(findings, found(Failure, "jail-unavailable", "%v", e.Confinement).
			remedy("Allow user namespaces (sysctl user.max_user_namespaces and kernel.unprivileged_userns_clone), or add landlock to the kernel's lsm= list."))
	}
	findings = append(findings, found(OK, "jail-ok", "QEMU is confined with %s and seccomp", e.Method), checkKVM(e))
	if e.Accel != "" {
		findings = append(findings, checkRestore(e))
	}
	return findings
}

func guestMissing(err error) Finding {
	return found(Failure, "guest-missing", "%v", err).remedy("Install hutch's package again, or run make setup build in its source.")
}

func checkGuest(e qemu.Examination) Finding {
	if e.SmallKernel {
		return found(OK, "guest-small", "guests run the small kernel")
	}
	return found(OK, "guest-stock", "guests run the distribution's kernel (make kernel builds a smaller one)")
}

func checkKVM(e qemu.Examination) Finding {
	level, effect := Warning, "VMs are emulated, which is slow and no hardware boundary"
	if e.Accel == "" {
		level, effect = Failure, "no VM can start while vm.accel is kvm"
	}
	switch {
	case e.Accel == vm.KVM:
		return found(OK, "kvm-ok", "a guest has booted on KVM")
	case e.Probe != nil:
		return found(Failure, "kvm-untested", "no VM can start, since KVM could not be tried: %v", e.Probe).
			remedy("Mend what the message names: a test VM needs 256 MiB of space in the state folder. KVM itself may be fine.")
	case e.KVM == nil:
		return found(Warning, "kvm-off", "%s: vm.accel is tcg", effect).
			remedy("To try KVM, set vm: {accel: auto} in hutch.yaml.")
	case errors.Is(e.KVM, fs.ErrPermission):
		return found(level, "kvm-denied", "%s: %v", effect, e.KVM).
			remedy("Run usermod -aG kvm for the node's user, and start the node from a new login.")
	case errors.Is(e.KVM, fs.ErrNotExist):
		return found(level, "kvm-missing", "%s: %v", effect, e.KVM).
			remedy("On a Pi, use the 64-bit OS. On a Jetson, build KVM into the kernel (see docs/guides/jetson.md). " +
				"On a PC, turn on virtualisation in the firmware.")
	}
	return found(level, "kvm-broken", "%s: %v", effect, e.KVM).
		remedy("Look for kvm in dmesg. An early JetPack 5 on an Orin needs a mended device tree (see docs/guides/jetson.md). " +
			"In a VM, turn on nested virtualisation.")
}

func checkRestore(e qemu.Examination) Finding {
	switch {
	case e.Boot != nil:
		return found(Failure, "restore-no-boot", "a test VM did not start: %v", e.Boot).
			remedy("It needs 256 MiB of memory, and as much space in the state folder. With a guest kernel of your own, check it against kernel-configs/guest.")
	case e.Restore != nil:
		return found(Warning, "restore-broken", "each task gets a cold boot, and cannot be parked or rewound: %v", e.Restore).
			remedy("Update QEMU and the host's kernel, and run hutch doctor again: once a restored guest wakes, the node uses restores.")
	case e.Save != nil:
		return found(Warning, "restore-no-checkpoints", "a restored guest sleeps and wakes, but tasks cannot be parked or rewound: %v", e.Save).
			remedy("Set kernel.yama.ptrace_scope to 0 or 1. Leaving 3 takes a reboot.")
	}
	return found(OK, "restore-ok", "a restored guest sleeps and wakes")
}
