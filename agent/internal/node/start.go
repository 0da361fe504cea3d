package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// guestPatience is how long a restored guest has to answer.
const guestPatience = time.Minute

// start gets the task a VM at its latest usable checkpoint, or at its beginning.
func (r *run) start() (err error) {
	n := r.node
	if r.spec, err = n.spec(r.id); err != nil {
		return err
	}
	unusable, err := r.restore()
	if err != nil {
		return err
	}
	if err := r.checkImage(); err != nil {
		return err
	}
	before := n.snapshot(r.job)
	defer func() {
		if err != nil {
			r.dropSources()
		}
	}()
	// Before a VM is paid for, and so that their records share the commit below.
	if !r.position.Furnished && !before.InspectOnly {
		if err := r.takeSources(&before); err != nil {
			return err
		}
	}
	entry := audit.Record{Kind: audit.Task, Detail: fmt.Sprint("from checkpoint ", r.saver.last)}
	if r.machine == nil {
		if before.InspectOnly {
			return errors.Join(errors.New("the task has no checkpoint to look into"), errors.Join(unusable...))
		}
		if entry.Detail, err = r.startFresh(&before); err != nil {
			return err
		}
	}
	origin := r.machine.Origin()
	entry.Image, entry.Accel = before.ImageDigest, string(origin.Accel)
	if origin.Accel == vm.Emulated {
		entry.Detail += "; emulated: slow, and no hardware boundary"
	}
	for _, why := range unusable {
		entry.Detail += "; " + why.Error()
	}
	// Stored before the guest can reach anything, so that a crash from here on counts as a new life.
	if err := n.updateWith(r.job, entry, func(stored *record) {
		stored.State, stored.Reason, stored.WaitingFor, stored.Accel = api.Running, "", nil, entry.Accel
		stored.ImageDigest, stored.ImageConfig = before.ImageDigest, before.ImageConfig
		stored.ResumeAt = nil
		stored.goBackTo(r.saver.last)
		stored.resetSteps(r.position)
		if len(unusable) > 0 {
			stored.Attempt++
		}
	}, r.auditSources); err != nil {
		return err
	}
	if err := errors.Join(n.chain(r.id).DropAfter(r.saver.last), r.job.log.Cut(r.position.Log)); err != nil {
		return err
	}
	_ = os.Remove(n.dir(r.id, outputsFile)) // a crash can come between collecting it and the task's end
	for _, why := range unusable {
		r.say("%v; going back further", why)
	}
	if before.Chosen == r.saver.last {
		r.position.Exit = channel.Exit{HasOut: r.position.Exit.HasOut}
	}
	return r.connect()
}

// restore tries the checkpoints from the newest, and says why it passed over any.
func (r *run) restore() (unusable []error, err error) {
	chain := r.node.chain(r.id)
	infos, err := chain.List()
	if err != nil {
		return nil, err
	}
	if wanted := r.node.snapshot(r.job).ResumeAt; wanted != nil {
		// A crash in the middle of a rewind leaves later ones.
		infos = slices.DeleteFunc(infos, func(info checkpoint.Info) bool { return info.Number > *wanted })
		if *wanted > 0 && (len(infos) == 0 || infos[len(infos)-1].Number < *wanted) {
			unusable = append(unusable, fmt.Errorf("checkpoint %d: %w: it is missing", *wanted, vm.ErrUnloadable))
		}
	}
	for _, info := range slices.Backward(infos) {
		at, err := r.node.positionOf(r.job, info)
		if err == nil {
			r.machine, err = r.node.revive(r.ctx, r.cfg.VM.Accel, chain, info)
		}
		if err == nil {
			r.position, r.saver.last = at, info.Number
			break
		}
		err = fmt.Errorf("checkpoint %d: %w", info.Number, err)
		if !errors.Is(err, vm.ErrUnloadable) || r.ctx.Err() != nil {
			return nil, err // it may pass, so the checkpoints are kept
		}
		const maxNamed = 5
		if len(unusable) < maxNamed {
			unusable = append(unusable, err)
		}
	}
	return unusable, nil
}

func (n *Node) revive(ctx context.Context, accel string, chain checkpoint.Chain, info checkpoint.Info) (vm.Machine, error) {
	return n.driver.Restore(ctx, info.Template, vm.Accel(accel), func(sink vm.Sink) error { return chain.Load(info.Number, sink) })
}

func (r *run) startFresh(task *record) (detail string, err error) {
	image, err := r.node.image(r.spec.Image)
	if err == nil && len(task.Bounds) > 0 {
		err = checkPinnedImage(task.Bounds[0].ImagePin, image)
	}
	if err != nil {
		return "", err
	}
	task.ImageDigest, task.ImageConfig = image.Digest, image.Config
	slow := time.AfterFunc(2*time.Second, func() {
		r.node.note(r.job, func(stored *record) {
			if stored.State != api.Running {
				stored.Reason = "booting " + image.Name
				if r.cfg.VM.Driver == "qemu" {
					stored.Reason += ": only its first run at this size has to"
				}
			}
		})
	})
	defer slow.Stop()
	var warmed bool
	r.machine, warmed, err = r.node.startVM(vm.WithSpace(r.ctx, r.claimTemplate), vm.Spec{
		Image: image, CPUs: r.spec.CPUs, Memory: int64(r.spec.Memory), Disk: int64(r.spec.Disk), Accel: vm.Accel(r.cfg.VM.Accel),
	})
	if err != nil {
		return "", err
	}
	detail = "image " + image.Name
	if image.Source != "" {
		detail += " from " + image.Source
	}
	if warmed {
		detail += ", the standby VM"
	} else if r.machine.Origin().Booted {
		detail += ", booted"
	}
	if r.machine.Origin().Booted {
		r.node.tidyTemplates()
	}
	return detail, nil
}

// goBackTo drops what held only for later checkpoints. Behind the one that it
// was forked at, a fork could repeat any write of its forebears.
func (r *record) goBackTo(checkpoint int) {
	if checkpoint < r.Chosen {
		r.Chosen = 0
	}
	if checkpoint < r.ForkedAt {
		r.Inherited, r.Remembered, r.ForkedAt = slices.Concat(r.Remembered, r.Inherited), nil, 0
	}
}

// resetSteps makes the steps agree with a position.
func (r *record) resetSteps(at position) {
	for i := range r.Steps {
		switch step := &r.Steps[i]; {
		case i >= at.Step:
			step.State, step.ExitCode = api.Queued, nil
		case step.ExitCode != nil:
		case i == at.Step-1:
			*step = endedStep(step.Name, at.Exit.Code)
		default:
			*step = endedStep(step.Name, 0)
		}
	}
}

func endedStep(name string, code int) api.Step {
	if code != 0 {
		return api.Step{Name: name, State: api.Failed, ExitCode: &code}
	}
	return api.Step{Name: name, State: api.Succeeded, ExitCode: &code}
}

func (r *run) connect() (err error) {
	stored := r.node.snapshot(r.job)
	if r.granted, err = gateTask(&stored, r.spec, nil); err != nil {
		return err
	}
	r.granted.Space = r.shares.disk
	r.gate = r.node.gate.Open(r, r.position.Ledger)
	r.started, r.elapsed = time.Now(), r.position.Elapsed
	// The slack is for the streams that are being told of the limit.
	r.session, err = greet(r.ctx, r.machine, 2*r.cfg.Limits.Streams+16, func(stream *channel.Stream) {
		select {
		case <-r.up: // by then the guest has the right time, and a seed of its own
			r.gate.Serve(stream)
		case <-stream.Context().Done():
		}
	})
	return r.diagnose(err)
}

// greet opens a session with a restored guest, and sets its clock and seed.
func greet(ctx context.Context, machine vm.Machine, maxStreams int, handle func(*channel.Stream)) (*channel.Session, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, guestPatience, fmt.Errorf("the guest did not answer in %v", guestPatience))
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
