package incus

import (
	"context"
	"errors"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// Examination reports what works on a host. If a check finds that no VM can run, the later fields are left zero.
type Examination struct {
	Version, Project, Pool string

	Daemon  error // its text includes the remedy
	Guest   error // of the kernel, hutch-guest and the base image
	Boot    error
	Restore error // if set, tasks cannot use their checkpoints
}

// Examine boots, saves and restores a VM, and removes it again.
func (d *Driver) Examine(ctx context.Context, wish vm.Accel) (e Examination) {
	h, err := d.prepare(ctx, wish)
	if err != nil {
		return Examination{Daemon: err}
	}
	e = Examination{Version: h.Environment.Version, Project: h.project, Pool: h.pool}
	_, bootErr := driverutil.FindBoot(d.assets)
	base, err := driverutil.BaseImage(d.assets, d.dir)
	if e.Guest = errors.Join(bootErr, err); e.Guest != nil {
		return e
	}
	started, err := d.Start(ctx, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: wish})
	e.Boot = err
	if err != nil {
		return e
	}
	first := started.(*machine)
	defer func() { e.Restore = errors.Join(e.Restore, h.stopInstance(first.name, false)) }()
	defer first.Close()
	var saved restorer
	if e.Restore = errors.Join(first.Pause(ctx), first.Save(ctx, &saved, true)); e.Restore != nil {
		return e
	}
	// The first VM stays open. That keeps its snapshot from being pruned, and makes the restore copy the instance, which tests more.
	second, err := d.Restore(ctx, first.origin.Template, wish, func(sink vm.Sink) error { return sink.Devices([]byte(saved.snapshot)) })
	e.Restore = err
	if err == nil {
		defer second.Close()
		e.Restore = driverutil.CheckTimer(ctx, second.Channel(), 100*time.Millisecond, time.Minute)
	}
	return e
}
