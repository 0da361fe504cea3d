package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm"
)

const (
	kvmDevice = "/dev/kvm"
	// kvmGrace is how long KVM may trail emulation. Where it works it is many times faster.
	kvmGrace = time.Second
)

// probed is the cached outcome of booting on KVM.
type probed struct {
	Setting string `json:"setting"` // the host's boot, and what was booted
	Failure string `json:"failure,omitempty"`
}

// Probe implements vm.Driver. A device that opens proves nothing, so it boots a guest.
func (d *Driver) Probe(ctx context.Context, wish vm.Accel) (vm.Accel, string, error) {
	tools, err := d.findTools()
	if err != nil {
		return "", "", err
	}
	if wish == vm.Emulated {
		return vm.Emulated, "vm.accel is tcg", nil
	}
	failure := d.kvmObstacle()
	if failure == "" {
		if failure, err = d.tryKVM(ctx, tools, wish == vm.KVM); err != nil {
			return "", "", err
		}
	}
	switch {
	case failure == "":
		return vm.KVM, "", nil
	case wish == vm.KVM:
		return "", "", fmt.Errorf("vm.accel is kvm, but %s; to emulate instead, set it to auto", failure)
	}
	return vm.Emulated, failure, nil
}

func (d *Driver) kvmObstacle() string {
	if d.arch != runtime.GOARCH {
		return "the guest is " + d.arch + " and the host is not"
	}
	device, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return err.Error() + " (add the user to the kvm group)"
	case err != nil:
		return err.Error() + " (the host's kernel needs KVM)"
	}
	device.Close()
	return ""
}

// tryKVM remembers its answer until the host reboots. With insist, a failure is tried again.
func (d *Driver) tryKVM(ctx context.Context, tools *tools, insist bool) (failure string, err error) {
	if err := d.probing.take(ctx); err != nil {
		return "", err
	}
	defer d.probing.give()
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	path, setting := filepath.Join(d.dir, "kvm.json"), fmt.Sprintf("%.36s %v %s", bootID, tools.version, tools.bootDigest)
	var last probed
	if encoded, _ := os.ReadFile(path); json.Unmarshal(encoded, &last) == nil && last.Setting == setting && (last.Failure == "" || !insist) {
		return last.Failure, nil
	}
	if _, err := d.confinement(); err != nil {
		return "", err
	}
	racing, stop := context.WithCancelCause(ctx)
	var pacer sync.WaitGroup
	if !insist {
		// A broken KVM can hang without a sign, and no fixed deadline suits every board.
		pacer.Go(func() {
			if d.bootProbe(racing, tools, vm.Emulated) == nil {
				time.AfterFunc(kvmGrace, func() { stop(errors.New("an emulated one was up first")) })
			}
		})
	}
	err = d.bootProbe(racing, tools, vm.KVM)
	stop(nil)
	pacer.Wait()
	var hostTrouble *fs.PathError
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.As(err, &hostTrouble):
		return "", err // this says nothing about KVM
	default:
		failure = "a probe VM did not boot on KVM: " + err.Error()
	}
	encoded, _ := json.Marshal(probed{setting, failure})
	return failure, durable.WriteFile(path, encoded)
}

func (d *Driver) bootProbe(ctx context.Context, tools *tools, accel vm.Accel) error {
	work, err := os.MkdirTemp(d.dir, durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	ctx, cancel := withBootDeadline(ctx)
	defer cancel()
	small := shape{Arch: d.arch, Accel: accel, QEMU: tools.version, CPUs: 1, Memory: 192 << 20}
	m, _, err := d.boot(ctx, launch{tools: tools, shape: small, dir: work}, nil)
	if err == nil {
		m.Close()
	}
	return err
}
