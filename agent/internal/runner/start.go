package runner

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/checkpoint"
)

// start gets the task a VM at its latest usable checkpoint, or at its beginning.
func (r *Run) start() (err error) {
	if r.spec, err = r.task.Spec(); err != nil {
		return err
	}
	unusable, err := r.restore()
	if err != nil {
		return err
	}
	if err := r.checkImage(); err != nil {
		return err
	}
	before := r.task.Snapshot()
	defer func() {
		if err != nil {
			r.dropSources()
		}
	}()
	// Sources are copied before a VM starts, so that a failure is cheap, and their audit records share the commit below.
	if !r.position.InputsCopied && !before.InspectOnly {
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
	// The log is cut first, since the hub copies that of a new attempt as soon as it runs.
	if err := r.task.Log.Cut(r.position.Log); err != nil {
		return err
	}
	// Stored before the guest can reach anything, so that a crash from here on counts as a new attempt.
	if err := r.task.UpdateWith(entry, func(stored *taskstore.Record) {
		stored.State, stored.Reason, stored.WaitingFor, stored.Accel = api.Running, "", nil, entry.Accel
		stored.ImageDigest, stored.ImageConfig = before.ImageDigest, before.ImageConfig
		stored.ResumeAt = nil
		stored.GoBackTo(r.saver.last)
		stored.ResetSteps(r.position)
		if len(unusable) > 0 {
			stored.Attempt++
		}
	}, r.auditSources); err != nil {
		return err
	}
	if err := r.runner.Tasks.Chain(r.task.ID).DropAfter(r.saver.last); err != nil {
		return err
	}
	r.runner.Tasks.RemoveCollected(r.task.ID) // a crash can come between collecting it and the task's end
	for _, why := range unusable {
		r.task.Say("%v; going back further", why)
	}
	if before.Chosen == r.saver.last && r.position.Rehearsal == nil { // no step may follow a failed rehearsal
		r.position.Exit = channel.Exit{HasOut: r.position.Exit.HasOut}
	}
	return r.connect()
}

// restore tries the checkpoints from the newest, and says why it passed over any.
func (r *Run) restore() (unusable []error, err error) {
	chain := r.runner.Tasks.Chain(r.task.ID)
	infos, err := chain.List()
	if err != nil {
		return nil, err
	}
	if wanted := r.task.Snapshot().ResumeAt; wanted != nil {
		// A crash in the middle of a rewind leaves later ones.
		infos = slices.DeleteFunc(infos, func(info checkpoint.Info) bool { return info.Number > *wanted })
		if *wanted > 0 && (len(infos) == 0 || infos[len(infos)-1].Number < *wanted) {
			unusable = append(unusable, fmt.Errorf("checkpoint %d: %w: it is missing", *wanted, vm.ErrUnloadable))
		}
	}
	for _, info := range slices.Backward(infos) {
		at, err := r.task.PositionAt(info)
		if err == nil {
			r.draft, err = r.loadDraft(at)
		}
		if err == nil {
			r.machine, err = r.runner.revive(r.ctx, r.cfg.VM.Accel, chain, info)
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

func (r *Run) startFresh(before *taskstore.Record) (detail string, err error) {
	image, err := r.runner.Image(r.spec.Image)
	if err == nil && len(before.Bounds) > 0 {
		err = checkPinnedImage(before.Bounds[0].ImagePin, image)
	}
	if err != nil {
		return "", err
	}
	before.ImageDigest, before.ImageConfig = image.Digest, image.Config
	slow := time.AfterFunc(2*time.Second, func() {
		r.task.Note(func(stored *taskstore.Record) {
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
	r.machine, warmed, err = r.runner.startVM(vm.WithSpace(r.ctx, r.quota.ClaimTemplate), vm.Spec{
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
		r.runner.Pruner.TidyTemplates()
	}
	return detail, nil
}

func (r *Run) connect() (err error) {
	stored := r.task.Snapshot()
	if r.granted, err = stored.GateTask(r.spec, nil); err != nil {
		return err
	}
	r.granted.Space = r.quota.Disk
	r.gate, r.self = r.runner.Gate.Open(r, r.position.Ledger), r.runner.Self(r.Guest())
	if r.position.Rehearsal != nil {
		r.gate.Rehearse(r.draft)
	}
	r.draft = plan.Draft{}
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
