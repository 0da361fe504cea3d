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
	"github.com/hutch/hutch/vm/internal/driverutil"
)

const (
	kvmDevice = "/dev/kvm"
	// kvmGrace is how much longer than an emulated probe the KVM probe may take to boot. A working KVM is many times faster.
	kvmGrace = time.Second
)

// probeResult is the outcome of a probe, which holds until the host reboots or the tools change.
type probeResult struct {
	Environment string `json:"setting"`
	Failure     string `json:"failure,omitempty"`
}

func (d *Driver) loadProbe(probe string, tools *tools) (failure string, known bool) {
	var last probeResult
	encoded, _ := os.ReadFile(filepath.Join(d.dir, probe+".json"))
	if json.Unmarshal(encoded, &last) != nil || last.Environment != tools.environment() {
		return "", false
	}
	return last.Failure, true
}

func (d *Driver) saveProbe(probe string, tools *tools, failure string) error {
	encoded, _ := json.Marshal(probeResult{tools.environment(), failure})
	return driverutil.ExplainDiskFull(d.dir, durable.WriteFile(filepath.Join(d.dir, probe+".json"), encoded))
}

// Probe implements vm.Driver. It boots a guest, because /dev/kvm can open on a host where KVM does not work.
func (d *Driver) Probe(ctx context.Context, wish vm.Accel) (vm.Accel, string, error) {
	tools, err := d.findTools()
	if err != nil {
		return "", "", err
	}
	if wish == vm.Emulated {
		return vm.Emulated, "vm.accel is tcg", nil
	}
	var failure string
	if deviceErr := d.checkKVMDevice(); deviceErr != nil {
		failure = deviceErr.Error()
	} else if failure, err = d.tryKVM(ctx, tools, wish, wish == vm.KVM); err != nil {
		return "", "", err
	}
	switch {
	case failure == "":
		return vm.KVM, "", nil
	case wish == vm.KVM:
		return "", "", fmt.Errorf("vm.accel is kvm, but %s; to emulate instead, set it to auto", failure)
	}
	return vm.Emulated, failure, nil
}

func (d *Driver) checkKVMDevice() error {
	if d.arch != runtime.GOARCH {
		return fmt.Errorf("the guest is %s and the host is not", d.arch)
	}
	device, err := os.OpenFile(d.kvmPath, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w (add the user to the kvm group)", err)
	case err != nil:
		return fmt.Errorf("%w (the host's kernel needs KVM)", err)
	}
	return device.Close()
}

// tryKVM boots a probe VM on KVM, and stores the outcome until the host reboots. If again is set, a stored failure is ignored.
func (d *Driver) tryKVM(ctx context.Context, tools *tools, wish vm.Accel, again bool) (failure string, err error) {
	if err := d.probing.Acquire(ctx); err != nil {
		return "", err
	}
	defer d.probing.Release()
	if failure, known := d.loadProbe("kvm", tools); known && (failure == "" || !again) {
		return failure, nil
	}
	if _, err := d.confinement(); err != nil {
		return "", err
	}
	racing, stop := context.WithCancelCause(ctx)
	var emulation sync.WaitGroup
	var emulationErr error
	if wish != vm.KVM {
		// A broken KVM can hang without a sign, and no fixed deadline suits every board. So an emulated probe boots alongside, and
		// the KVM probe must not be much slower.
		emulation.Go(func() {
			emulationErr = d.bootProbe(racing, tools, vm.Emulated)
			if emulationErr == nil {
				time.AfterFunc(kvmGrace, func() { stop(errors.New("an emulated one was up first")) })
			}
		})
	}
	err = d.bootProbe(racing, tools, vm.KVM)
	stop(nil)
	emulation.Wait()
	if err != nil && driverutil.IsDiskFull(emulationErr) {
		// The emulated probe may have filled the disk, and removed its files before the KVM probe checked for that.
		err = emulationErr
	}
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.As(err, new(*fs.PathError)):
		return "", driverutil.ExplainDiskFull(d.dir, err) // A cancellation or a file error says nothing about KVM.
	default:
		failure = "a probe VM did not boot on KVM: " + err.Error()
	}
	return failure, d.saveProbe("kvm", tools, failure)
}

func (d *Driver) bootProbe(ctx context.Context, tools *tools, accel vm.Accel) error {
	work, err := os.MkdirTemp(d.dir, durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	ctx, cancel := driverutil.WithBootDeadline(ctx)
	defer cancel()
	small := tools.shape(d.arch, accel)
	small.Memory = 192 << 20
	m, err := d.boot(ctx, launch{tools: tools, shape: small, dir: work}, nil)
	if err == nil {
		m.Close()
	}
	return err
}
