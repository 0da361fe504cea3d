package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/image"
	"github.com/hutch/hutch/vm/internal/driverutil"
	"github.com/hutch/hutch/vm/internal/scratch"
)

// makeTemplate boots into l.dir, with the RAM in a file, and saves the rest beside it.
func (d *Driver) makeTemplate(ctx context.Context, l launch, source string) (manifest, error) {
	ctx, cancel := driverutil.WithBootDeadline(ctx)
	defer cancel()
	in := func(name string) string { return filepath.Join(l.dir, name) }
	source, err := driverutil.RealPath(source)
	if err != nil {
		return manifest{}, err
	}
	l.image = source
	if err := driverutil.Pin(source, in(imageFile)); err != nil {
		return manifest{}, err
	}
	state, err := d.bootAndSave(ctx, l)
	if err != nil {
		return manifest{}, driverutil.PreferDiskFull(ctx, l.dir, err)
	}
	m := manifest{shape: l.shape}
	if l.shape.Disk > 0 {
		err = durable.Sync(in(diskFile))
	}
	if err := errors.Join(err, durable.Sync(in(ramFile)), durable.WriteFile(in(devicesFile), state)); err != nil {
		return m, err
	}
	if m.RAM, err = driverutil.Digest(in(ramFile)); err != nil {
		return m, err
	}
	sums, err := driverutil.NewChecksums(ctx, l.dir, image.Image{Digest: l.shape.Image, Path: source}, l.shape.files()...)
	if err != nil {
		return m, err
	}
	if err := sums.Write(l.dir); err != nil {
		return m, err
	}
	return m, manifestIn(l.dir).Save(m)
}

var errSaveFailed = errors.New("save the booted VM")

func (d *Driver) bootAndSave(ctx context.Context, l launch) ([]byte, error) {
	m, err := d.bootImage(ctx, l)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if err := m.Pause(ctx); err != nil {
		return nil, err
	}
	state, err := m.saveDevices(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSaveFailed, err)
	}
	return state, nil
}

// bootImage boots and mounts the image. It runs none of the image's programs, so the VM is the same for every task.
func (d *Driver) bootImage(ctx context.Context, l launch) (*machine, error) {
	var disk *scratch.Disk
	if l.shape.Disk > 0 {
		path := filepath.Join(l.dir, diskFile)
		err := scratch.Format(path, l.shape.Disk)
		if err == nil {
			disk, err = scratch.Open(path)
		}
		if err != nil {
			return nil, err
		}
	}
	m, err := d.boot(ctx, l, disk)
	if err != nil {
		return nil, err
	}
	if err := driverutil.BootGuest(ctx, m.channel, disk != nil); err != nil {
		defer m.Close()
		return nil, m.explain(err)
	}
	return m, nil
}

// boot starts a kernel and returns once hutch-guest has answered.
func (d *Driver) boot(ctx context.Context, l launch, disk *scratch.Disk) (_ *machine, err error) {
	l.initramfs = filepath.Join(l.dir, "initramfs")
	defer func() {
		err = driverutil.PreferDiskFull(ctx, l.dir, err)
		_ = os.Remove(l.initramfs)
	}()
	ram := filepath.Join(l.dir, ramFile)
	if err := errors.Join(l.tools.WriteInitramfs(l.initramfs), os.WriteFile(ram, nil, 0o600), os.Truncate(ram, l.shape.Memory)); err != nil {
		disk.Close()
		return nil, err
	}
	m, err := d.start(ctx, l, disk)
	if err != nil {
		return nil, err
	}
	booting, stop := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { stop(m.watchBoot(booting)) })
	if err = channel.AwaitBoot(booting, m.channel); err == nil {
		err = driverutil.WithSession(booting, m.channel, func(*channel.Session) error { return nil })
	}
	stop(nil)
	watcher.Wait()
	if err != nil {
		if !errors.Is(err, errHalted) && ctx.Err() == nil {
			err = m.explain(err)
		}
		m.Close()
		return nil, err
	}
	return m, nil
}

var errHalted = errors.New("the guest halted")

// watchBoot polls for a guest that a broken KVM has halted. QEMU keeps running then, so nothing else would notice.
func (m *machine) watchBoot(ctx context.Context) error {
	for retry.Sleep(ctx, 50*time.Millisecond) {
		if status, err := m.monitor.status(ctx); err == nil && status != "running" {
			return fmt.Errorf("%w with %s", errHalted, status)
		}
	}
	return nil
}
