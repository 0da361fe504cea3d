package qemu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// A host can boot guests well and still lose part of one that it saves, such as
// its timer. Such a guest answers, but never wakes from a sleep. There, each
// task gets a cold boot.

var errCold = errors.New("this host cannot restore VMs (see hutch doctor)")

func restoreProbe(accel vm.Accel) string { return "restore-" + string(accel) }

// restoreFailure says why clones do not work on this host, or returns "" if they do. Emulation saves the same state on every
// host, so for an emulated VM only Examine runs the probe.
func (d *Driver) restoreFailure(ctx context.Context, tools *tools, accel vm.Accel) (string, error) {
	if failure, known := d.loadProbe(restoreProbe(accel), tools); known || accel == vm.Emulated {
		return failure, nil
	}
	if err := d.probing.Acquire(ctx); err != nil {
		return "", err
	}
	defer d.probing.Release()
	if failure, known := d.loadProbe(restoreProbe(accel), tools); known {
		return failure, nil
	}
	return d.tryRestore(ctx, tools, accel, func(*machine) {})
}

// tryRestore has a clone sleep, passes it to inspect if it wakes, and stores the outcome. The caller holds d.probing.
func (d *Driver) tryRestore(ctx context.Context, tools *tools, accel vm.Accel, inspect func(*machine)) (failure string, err error) {
	base, err := driverutil.BaseImage(d.assets, d.dir)
	if err != nil {
		return "", fmt.Errorf("%w (%w)", err, driverutil.ErrNoGuest)
	}
	// The probe must not count as the calling task's VM. If it were throttled with that task, it could seem never to wake.
	ctx = vm.WithProcesses(ctx, func(vm.Process) {})
	// This is the size of most tasks, so they can use the template afterwards.
	m, err := d.fromTemplate(ctx, tools, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: accel})
	if err == nil {
		defer m.Close()
		if err = driverutil.CheckTimer(ctx, m.channel, d.probeSleep, d.wakeTimeout); err == nil {
			inspect(m)
		} else {
			err = m.explain(err)
		}
	} else if !errors.Is(err, vm.ErrUnloadable) && !errors.Is(err, errSaveFailed) {
		return "", err
	}
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.As(err, new(*fs.PathError)):
		return "", err // A cancellation or a file error says nothing about restores.
	default:
		failure = err.Error()
		slog.Warn("VMs cannot be restored, so each task boots its own and has no checkpoints", "error", err)
	}
	return failure, d.saveProbe(restoreProbe(accel), tools, failure)
}

func (d *Driver) bootCold(ctx context.Context, tools *tools, spec vm.Spec) (*machine, error) {
	if err := d.booting.Acquire(ctx); err != nil {
		return nil, err
	}
	defer d.booting.Release()
	ctx, cancel := driverutil.WithBootDeadline(ctx)
	defer cancel()
	path, err := driverutil.RealPath(spec.Image.Path)
	if err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp(d.dir, durable.TempPrefix)
	if err != nil {
		return nil, driverutil.ExplainDiskFull(d.dir, err)
	}
	// The VM has the files that it needs open, so they outlast the folder.
	defer os.RemoveAll(work)
	m, err := d.bootImage(ctx, launch{tools: tools, shape: d.shapeOf(tools, spec), dir: work, image: path, cold: true})
	if err != nil {
		return nil, fmt.Errorf("boot the image: %w", driverutil.ExplainDiskFull(d.dir, driverutil.PreferDiskFull(ctx, work, err)))
	}
	m.origin = vm.Origin{Accel: spec.Accel, Booted: true}
	return m, nil
}
