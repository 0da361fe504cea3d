package qemu

import (
	"context"
	"errors"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// Examination reports what works on a host, in the order of the checks. If a check finds that no VM can run, the later fields
// are left zero.
type Examination struct {
	Version string // QEMU's
	QEMU    error

	SmallKernel bool
	Guest       error // of the kernel, hutch-guest and the base image

	Method      string // how QEMU is confined
	Confinement error

	Accel vm.Accel // what tasks run on; empty if they cannot
	KVM   error    // may match fs.ErrNotExist or fs.ErrPermission; also nil if emulation was asked for
	Probe error    // why KVM could not be tried, such as a full disk; no task starts until it can

	Boot    error
	Restore error // if set, each task gets a cold boot
	Save    error // if set, tasks have no checkpoints
}

// Examine runs a VM to find out what works. Earlier failures are tried again,
// and later VMs are started according to what it finds.
func (d *Driver) Examine(ctx context.Context, wish vm.Accel) (e Examination) {
	tools, err := d.findTools()
	if errors.Is(err, driverutil.ErrNoGuest) {
		return Examination{Guest: err}
	} else if err != nil {
		return Examination{QEMU: err}
	}
	e.Version, e.SmallKernel = tools.version.String(), tools.Small
	method, err := d.confinement()
	e.Method, e.Confinement = string(method), err
	if err != nil {
		return e
	}
	e.Accel = vm.Emulated
	if wish != vm.Emulated {
		if e.KVM, e.Probe = d.examineKVM(ctx, tools, wish); e.KVM == nil && e.Probe == nil {
			e.Accel = vm.KVM
		} else if wish == vm.KVM || e.Probe != nil {
			e.Accel = ""
			return e
		}
	}
	if e.Boot = d.probing.Acquire(ctx); e.Boot != nil {
		return e
	}
	defer d.probing.Release()
	switch failure, err := d.tryRestore(ctx, tools, e.Accel, func(m *machine) { _, e.Save = m.ram() }); {
	case errors.Is(err, driverutil.ErrNoGuest):
		e.Guest = err
	case err != nil:
		e.Boot = err
	case failure != "":
		e.Restore = errors.New(failure)
	}
	return e
}

func (d *Driver) examineKVM(ctx context.Context, tools *tools, wish vm.Accel) (fault, notTried error) {
	if deviceErr := d.checkKVMDevice(); deviceErr != nil {
		return deviceErr, nil
	}
	failure, err := d.tryKVM(ctx, tools, wish, true)
	if err != nil || failure == "" {
		return nil, err
	}
	return errors.New(failure), nil
}
