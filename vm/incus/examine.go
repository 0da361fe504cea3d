package incus

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/kit"
)

// Examination is what works on a host. What comes after a fault that stops every VM is left zero.
type Examination struct {
	Version, Project, Pool string

	Daemon  error // it names its remedy
	Guest   error // of the kernel, hutch-guest and the base image
	Boot    error
	Restore error // with it, tasks have no checkpoints that can be used
}

// Examine boots, saves and restores a VM, and removes it again.
func (d *Driver) Examine(ctx context.Context, wish vm.Accel) (e Examination) {
	h, err := d.prepare(ctx, wish)
	if err != nil {
		return Examination{Daemon: err}
	}
	e = Examination{Version: h.Environment.Version, Project: h.project, Pool: h.pool}
	_, bootErr := kit.FindBoot(d.assets)
	base, err := image.NewStore(filepath.Join(d.dir, "none"), filepath.Join(d.assets, "images")).Get("base")
	if e.Guest = errors.Join(bootErr, err); e.Guest != nil {
		return e
	}
	started, err := d.Start(ctx, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: wish})
	e.Boot = err
	if err != nil {
		return e
	}
	first := started.(*machine)
	defer func() { e.Restore = errors.Join(e.Restore, h.end(first.name, false)) }()
	defer first.Close()
	var saved restorer
	if e.Restore = errors.Join(first.Pause(ctx), first.Save(ctx, &saved, true)); e.Restore != nil {
		return e
	}
	// With the first still there, nothing can prune the snapshot, and the restore goes the longer way.
	second, err := d.Restore(ctx, first.origin.Template, wish, func(sink vm.Sink) error { return sink.Devices([]byte(saved.snapshot)) })
	e.Restore = err
	if err == nil {
		defer second.Close()
		e.Restore = kit.Nap(ctx, second.Channel(), 100*time.Millisecond, time.Minute)
	}
	return e
}
