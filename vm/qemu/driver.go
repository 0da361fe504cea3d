// Package qemu runs VMs in confined QEMU processes, as copy-on-write clones of templates.
package qemu

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/jail"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/internal/driverutil"
)

// Driver is the vm.Driver for QEMU.
type Driver struct {
	// Set by New.
	arch, assets, dir string
	confinement       func() (jail.Method, error)

	kvmPath                 string        // kvmDevice, except in tests
	probeSleep, wakeTimeout time.Duration // how long a restored probe sleeps, and may take to wake
	recheckAfter            time.Duration // how long a standby may wait before its template is read again

	probing driverutil.Lock
	booting driverutil.Lock      // VMs boot one at a time, since a board has few cores
	inUse   driverutil.RefCounts // of templates
	pins    driverutil.Pins

	mu    sync.Mutex
	tools *tools
}

var _ vm.Driver = (*Driver)(nil)

// New returns a driver for guests of one architecture, amd64 or arm64. The
// folder assets holds their kernel, modules and hutch-guest; dir is the driver's own.
func New(arch, assets, dir string) (*Driver, error) {
	dir, err := driverutil.PrepareFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Driver{
		arch: arch, assets: assets, dir: dir, confinement: sync.OnceValues(jail.Choose), probeSleep: 100 * time.Millisecond, wakeTimeout: time.Minute,
		kvmPath: kvmDevice,
		probing: make(driverutil.Lock, 1), booting: make(driverutil.Lock, 1), recheckAfter: time.Minute,
	}, nil
}

// Start implements vm.Driver. On a host that cannot restore a VM, it boots one that cannot be saved.
func (d *Driver) Start(ctx context.Context, spec vm.Spec) (vm.Machine, error) {
	var err error
	if spec.Accel, _, err = d.Probe(ctx, spec.Accel); err != nil {
		return nil, err
	}
	tools, err := d.findTools()
	if err != nil {
		return nil, err
	}
	failure, err := d.restoreFailure(ctx, tools, spec.Accel)
	if err != nil {
		return nil, err
	}
	if failure != "" {
		return asMachine(d.bootCold(ctx, tools, spec))
	}
	return asMachine(d.fromTemplate(ctx, tools, spec))
}

// asMachine keeps a nil pointer from becoming an interface that is not nil.
func asMachine(m *machine, err error) (vm.Machine, error) {
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *Driver) shapeOf(tools *tools, spec vm.Spec) shape {
	s := tools.shape(d.arch, spec.Accel)
	s.Image, s.CPUs = spec.Image.Digest, spec.CPUs
	s.Memory, s.Disk = driverutil.RoundUpToMiB(spec.Memory), driverutil.RoundUpToMiB(spec.Disk)
	return s
}

// fromTemplate clones the spec's template. It boots the template first if that is missing, damaged or no longer loads.
func (d *Driver) fromTemplate(ctx context.Context, tools *tools, spec vm.Spec) (*machine, error) {
	shape := d.shapeOf(tools, spec)
	defer d.inUse.Hold(shape.name())()
	for unusable := ""; ; {
		id, booted, err := d.ensureTemplate(ctx, tools, shape, spec.Image.Path, unusable)
		if err != nil {
			return nil, err
		}
		m, err := d.clone(ctx, id, spec.Image.Path, spec.Accel, nil)
		if err == nil {
			m.origin.Booted = booted
			return m, nil
		}
		if unusable != "" || booted || ctx.Err() != nil || !errors.Is(err, vm.ErrUnloadable) {
			return nil, err
		}
		slog.Warn("a template cannot be used, so its image is booted again", "image", spec.Image.Name, "error", err)
		unusable = id
	}
}

// Restore implements vm.Driver.
func (d *Driver) Restore(ctx context.Context, template string, wish vm.Accel, load func(vm.Sink) error) (vm.Machine, error) {
	return asMachine(d.clone(ctx, template, "", wish, load))
}
