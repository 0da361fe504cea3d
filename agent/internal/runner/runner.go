// Package runner takes a task as far as it gets in one VM, and returns the outcome.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/energy"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/inference"
	"github.com/hutch/hutch/agent/internal/quota"
	"github.com/hutch/hutch/agent/internal/retention"
	"github.com/hutch/hutch/agent/internal/source"
	"github.com/hutch/hutch/agent/internal/state"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
	"github.com/hutch/hutch/vm/image"
)

// Runner makes runs, and the VMs for them. Set the exported fields before use.
type Runner struct {
	Home    home.Dir
	Config  *config.File
	Driver  vm.Driver
	Images  *image.Store
	Gate    *gate.Gate
	Tasks   *taskstore.Store
	States  *state.Store
	Budget  *quota.Budget
	Pruner  *retention.Pruner
	Energy  *energy.Governor
	Models  *inference.Models
	Sources *source.Watcher
	// Self returns what answers a run's requests to self.hutch.
	Self func(Guest) gate.Service

	standby    standby
	inspecting chan struct{} // holds a token while a saved VM is being looked into
	once       sync.Once     // makes that
}

// Image returns an image that this node can boot.
func (rn *Runner) Image(name string) (image.Image, error) {
	found, err := rn.Images.Get(name)
	if err == nil && found.Arch != runtime.GOARCH {
		err = errkind.Invalid(fmt.Errorf("image %s is for %s, and this node is %s", name, found.Arch, runtime.GOARCH))
	}
	return found, err
}

func (rn *Runner) revive(ctx context.Context, accel string, chain checkpoint.Chain, info checkpoint.Info) (vm.Machine, error) {
	return rn.Driver.Restore(ctx, info.Template, vm.Accel(accel), func(sink vm.Sink) error { return chain.Load(info.Number, sink) })
}

// InCheckpoint gives use a copy of a task's VM that can reach nothing, from the checkpoint of that name or else from the last.
// The copy ends when ctx does, at the latest.
func (rn *Runner) InCheckpoint(ctx context.Context, id, name string, use func(*channel.Session) error) error {
	rn.once.Do(func() { rn.inspecting = make(chan struct{}, 1) })
	select {
	case rn.inspecting <- struct{}{}:
		defer func() { <-rn.inspecting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	machine, err := rn.reviveNamed(ctx, id, name)
	if err != nil {
		return err
	}
	defer machine.Close()
	guest, err := greet(ctx, machine, 64, func(stream *channel.Stream) { stream.Finish(errors.New("this VM is only being looked at")) })
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, guest.Close)
	return use(guest)
}

func (rn *Runner) reviveNamed(ctx context.Context, id, name string) (vm.Machine, error) {
	cfg, err := rn.Config.Current()
	if err != nil {
		return nil, err
	}
	defer rn.Tasks.ReserveFiles()()
	info, _, err := rn.Tasks.FindCheckpoint(id, name)
	if err != nil {
		return nil, err
	}
	return rn.revive(ctx, cfg.VM.Accel, rn.Tasks.Chain(id), info)
}

// guestTimeout is how long a restored guest has to answer.
const guestTimeout = time.Minute

// greet opens a session with a restored guest, and sets its clock and seed.
func greet(ctx context.Context, machine vm.Machine, maxStreams int, handle func(*channel.Stream)) (*channel.Session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, fmt.Errorf("the guest did not answer in %v", guestTimeout))
	defer cancel()
	session, err := channel.Connect(ctx, machine.Channel(), maxStreams, handle)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, session.Close)()
	if err := session.Call(ctx, channel.KindWake, channel.NewWake()); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return session, nil
}
