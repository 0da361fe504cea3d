package doctor

import "github.com/hutch/hutch/vm/incus"

// checkIncus also names each way in which Incus's VMs fall short of QEMU's.
func checkIncus(e incus.Examination) []Finding {
	if e.Daemon != nil {
		return []Finding{found(Failure, "incus-unusable", "%v", e.Daemon).remedy("Do as the message says; docs/guides/incus.md has the whole set-up.")}
	}
	if e.Guest != nil {
		return []Finding{guestMissing(e.Guest)}
	}
	findings := []Finding{found(OK, "incus-ok", "Incus %s, with the project %s on the pool %s", e.Version, e.Project, e.Pool)}
	switch {
	case e.Boot != nil:
		return append(findings, found(Failure, "incus-no-boot", "a test VM did not start: %v", e.Boot).
			remedy("It needs 256 MiB of memory and 520 MiB of disk, within the project's limits. Incus's own log is in journalctl -u incus."))
	case e.Restore != nil:
		findings = append(findings, found(Warning, "incus-no-snapshots", "tasks cannot be parked or rewound: %v", e.Restore).
			remedy("Make room in the pool and the project. Until then, give tasks checkpoints: false."))
	default:
		findings = append(findings, found(OK, "kvm-ok", "a guest has booted on KVM"), found(OK, "restore-ok", "a restored guest sleeps and wakes"))
	}
	return append(findings,
		found(Note, "incus-departs", "guests have no vsock, config share or ITS, but one empty SCSI controller; a restored VM's QEMU runs as root; "+
			"the node's group incus-admin is as powerful as root; and a VM outlives a crash of the node, cut off, until the next start").
			remedy("Where any of that matters, set vm: {driver: qemu}."),
		found(Note, "incus-no-throttle", "Incus cannot throttle a VM, so the governor only queues and parks tasks, and the board can exceed a budget").
			remedy("To hold a power budget, set vm: {driver: qemu}."))
}
