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
	"github.com/hutch/hutch/vm/internal/kit"
)

const (
	kvmDevice = "/dev/kvm"
	// kvmGrace is how long KVM may trail emulation. Where it works it is many times faster.
	kvmGrace = time.Second
)

// probed is the outcome of a probe, which holds until the host reboots or the tools change.
type probed struct {
	Setting string `json:"setting"`
	Failure string `json:"failure,omitempty"`
}

func (d *Driver) recall(probe string, tools *tools) (failure string, known bool) {
	var last probed
	encoded, _ := os.ReadFile(filepath.Join(d.dir, probe+".json"))
	if json.Unmarshal(encoded, &last) != nil || last.Setting != tools.setting() {
		return "", false
	}
	return last.Failure, true
}

func (d *Driver) remember(probe string, tools *tools, failure string) error {
	encoded, _ := json.Marshal(probed{tools.setting(), failure})
	return kit.NameFullDisk(d.dir, durable.WriteFile(filepath.Join(d.dir, probe+".json"), encoded))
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
	var failure string
	if obstacle := d.kvmObstacle(); obstacle != nil {
		failure = obstacle.Error()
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

func (d *Driver) kvmObstacle() error {
	if d.arch != runtime.GOARCH {
		return fmt.Errorf("the guest is %s and the host is not", d.arch)
	}
	device, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w (add the user to the kvm group)", err)
	case err != nil:
		return fmt.Errorf("%w (the host's kernel needs KVM)", err)
	}
	return device.Close()
}

// tryKVM remembers its answer until the host reboots. With again, a failure is tried again.
func (d *Driver) tryKVM(ctx context.Context, tools *tools, wish vm.Accel, again bool) (failure string, err error) {
	if err := d.probing.Take(ctx); err != nil {
		return "", err
	}
	defer d.probing.Give()
	if failure, known := d.recall("kvm", tools); known && (failure == "" || !again) {
		return failure, nil
	}
	if _, err := d.confinement(); err != nil {
		return "", err
	}
	racing, stop := context.WithCancelCause(ctx)
	var pacer sync.WaitGroup
	var pacerErr error
	if wish != vm.KVM {
		// A broken KVM can hang without a sign, and no fixed deadline suits every board.
		pacer.Go(func() {
			pacerErr = d.bootProbe(racing, tools, vm.Emulated)
			if pacerErr == nil {
				time.AfterFunc(kvmGrace, func() { stop(errors.New("an emulated one was up first")) })
			}
		})
	}
	err = d.bootProbe(racing, tools, vm.KVM)
	stop(nil)
	pacer.Wait()
	if err != nil && kit.IsFull(pacerErr) {
		err = pacerErr // its files may have been gone by the time that the other probe looked at the disk
	}
	var hostTrouble *fs.PathError
	switch {
	case err == nil:
	case ctx.Err() != nil || errors.As(err, &hostTrouble):
		return "", kit.NameFullDisk(d.dir, err) // this says nothing about KVM
	default:
		failure = "a probe VM did not boot on KVM: " + err.Error()
	}
	return failure, d.remember("kvm", tools, failure)
}

func (d *Driver) bootProbe(ctx context.Context, tools *tools, accel vm.Accel) error {
	work, err := os.MkdirTemp(d.dir, durable.TempPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	ctx, cancel := kit.WithBootDeadline(ctx)
	defer cancel()
	small := tools.shape(d.arch, accel)
	small.Memory = 192 << 20
	m, err := d.boot(ctx, launch{tools: tools, shape: small, dir: work}, nil)
	if err == nil {
		m.Close()
	}
	return err
}
