package qemu

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/kit"
)

// A host can boot guests well and still lose part of one that it saves, such as
// its timer. Such a guest answers, but never wakes from a sleep. There, each
// task gets a cold boot.

var errCold = errors.New("this host cannot restore VMs (see hutch doctor)")

func restoreProbe(accel vm.Accel) string { return "restore-" + string(accel) }

// restoreFailure says why clones are of no use here, if they are not. Emulation
// saves the same on every host, so only Examine puts it to the test.
func (d *Driver) restoreFailure(ctx context.Context, tools *tools, accel vm.Accel) (string, error) {
	if failure, known := d.recall(restoreProbe(accel), tools); known || accel == vm.Emulated {
		return failure, nil
	}
	if err := d.probing.Take(ctx); err != nil {
		return "", err
	}
	defer d.probing.Give()
	if failure, known := d.recall(restoreProbe(accel), tools); known {
		return failure, nil
	}
	return d.tryRestore(ctx, tools, accel, func(*machine) {})
}

// tryRestore has a clone sleep, shows it to inspect if it woke, and remembers
// the outcome. The caller holds the turn to probe.
func (d *Driver) tryRestore(ctx context.Context, tools *tools, accel vm.Accel, inspect func(*machine)) (failure string, err error) {
	base, err := image.NewStore(filepath.Join(d.dir, "none"), filepath.Join(d.assets, "images")).Get("base")
	if err != nil {
		return "", fmt.Errorf("%w (%w)", err, kit.ErrNoGuest)
	}
	// It is not the asking task's: throttled with that, it could seem never to wake.
	ctx = vm.WithProcesses(ctx, func(vm.Process) {})
	// The size of most tasks, so that the template is not made for nothing.
	m, err := d.fromTemplate(ctx, tools, vm.Spec{Image: base, CPUs: 1, Memory: 256 << 20, Accel: accel})
	if err == nil {
		defer m.Close()
		if err = kit.Nap(ctx, m.channel, d.nap, d.napPatience); err == nil {
			inspect(m)
		} else {
			err = m.explain(err)
		}
	} else if !errors.Is(err, vm.ErrUnloadable) && !errors.Is(err, errUnsaved) {
		return "", err
	}
	var hostTrouble *fs.PathError
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.As(err, &hostTrouble):
		return "", err // this says nothing about restores
	default:
		failure = err.Error()
		slog.Warn("VMs cannot be restored, so each task boots its own and has no checkpoints", "error", err)
	}
	return failure, d.remember(restoreProbe(accel), tools, failure)
}

func (d *Driver) bootCold(ctx context.Context, tools *tools, spec vm.Spec) (*machine, error) {
	if err := d.booting.Take(ctx); err != nil {
		return nil, err
	}
	defer d.booting.Give()
	ctx, cancel := kit.WithBootDeadline(ctx)
	defer cancel()
	path, err := kit.RealPath(spec.Image.Path)
	if err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp(d.dir, durable.TempPrefix)
	if err != nil {
		return nil, kit.NameFullDisk(d.dir, err)
	}
	defer os.RemoveAll(work) // what the VM needs of it stays open
	m, err := d.bootImage(ctx, launch{tools: tools, shape: d.shapeOf(tools, spec), dir: work, image: path, cold: true})
	if err != nil {
		return nil, fmt.Errorf("boot the image: %w", kit.NameFullDisk(d.dir, kit.BlameDisk(ctx, work, err)))
	}
	m.origin = vm.Origin{Accel: spec.Accel, Booted: true}
	return m, nil
}
