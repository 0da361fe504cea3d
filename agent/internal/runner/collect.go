package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/channel"
)

// Fetch copies files from a guest, as a tar that is safe to unpack.
func Fetch(
	ctx context.Context, guest *channel.Session, files channel.Files, to io.Writer, limit units.Size, dropped func(name, why string),
) (int, error) {
	stream, err := guest.Open(ctx, channel.KindGet, files)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	return sift(to, stream, limit, dropped)
}

func sift(to io.Writer, tar io.Reader, limit units.Size, dropped func(name, why string)) (int, error) {
	kept, err := archive.Sift(to, tar, int64(limit), dropped)
	if errors.Is(err, archive.ErrTooLarge) {
		err = fmt.Errorf("it is larger than %v (limits.out in hutch.yaml)", limit)
	}
	return kept, err
}

// collect stores the /out and the workspace's changes of a task whose steps are over.
func (r *Run) collect(ctx context.Context) error {
	if r.task.Snapshot().InspectOnly {
		return nil
	}
	at, meter := r.where(), r.quota.Disk.Meter(space.Half, 0)
	err := r.runner.collectChanges(ctx, r.task, r.session, meter)
	if !at.Exit.HasOut && at.Rehearsal == nil {
		return err
	}
	return cmp.Or(r.runner.collectOut(ctx, r.task, r.session, at, meter), err)
}

// openOut opens a guest's /out as a tar. For a guest in a rehearsal, that is the one which was set aside before it.
func (rn *Runner) openOut(ctx context.Context, id string, guest *channel.Session, at taskstore.Position) (io.ReadCloser, error) {
	if at.Rehearsal != nil {
		return os.Open(rn.Tasks.Dir(id, at.Rehearsal.Out))
	}
	return guest.Open(ctx, channel.KindGet, channel.Files{Path: channel.OutDir, Contents: true})
}

// collectOut stores a guest's /out. It tells meter of each write beforehand.
func (rn *Runner) collectOut(ctx context.Context, h *taskstore.Handle, guest *channel.Session, at taskstore.Position, meter func(bytes int64) error) error {
	if at.Rehearsal != nil && at.Rehearsal.Out == "" {
		return nil
	}
	out, err := rn.openOut(ctx, h.ID, guest, at)
	if err != nil {
		return fmt.Errorf("collect /out: %w", cmp.Or(context.Cause(ctx), err))
	}
	defer out.Close()
	file, err := durable.Create(rn.Tasks.Dir(h.ID))
	if err != nil {
		return fmt.Errorf("collect /out: %w", err)
	}
	defer file.Discard()
	say, done := leftOut(h, channel.OutDir)
	var resultLeftOut error
	dropped := func(name, why string) {
		if path.Clean(name) == api.ResultFile {
			resultLeftOut = errors.New(why)
		} else {
			say(name, why)
		}
	}
	sum := durable.NewSummer()
	kept, err := sift(space.MeteredWriter(io.MultiWriter(file, sum), meter), out, rn.Config.OrDefault().Limits.Out, dropped)
	done()
	if err == nil {
		err = file.Commit(rn.Tasks.Dir(h.ID, taskstore.OutputsFile))
	}
	if err != nil {
		return fmt.Errorf("collect /out: %w", cmp.Or(context.Cause(ctx), err))
	}
	result, err := rn.Tasks.FindResult(h.ID)
	resultError := ""
	if cause := cmp.Or(err, resultLeftOut); result == nil && cause != nil {
		resultError = api.NoResult(cause)
		h.Say("%s", resultError)
	}
	h.Note(func(stored *taskstore.Record) {
		stored.Outputs, stored.OutputsSum, stored.ResultAt, stored.ResultError = kept, sum.Checksum(), result, resultError
	})
	return nil
}

// collectInTime is collect for a task that is cut short. Its guest may be stuck, so it has to keep up a pace.
// The workspace's changes are taken only from its latest state, since they would pass for the last ones.
func (rn *Runner) collectInTime(
	ctx context.Context, h *taskstore.Handle, guest *channel.Session, at taskstore.Position, account *space.Account, latest bool,
) error {
	const headStart, perMiB = 10 * time.Second, time.Second
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.Now().Add(headStart)
	late := time.AfterFunc(headStart, func() {
		cancel(errors.New("the VM did not hand it over in time"))
		guest.Close()
	})
	defer late.Stop()
	claim := account.Meter(space.Half, 0)
	meter := func(bytes int64) error {
		deadline = deadline.Add(time.Duration(bytes) * perMiB >> 20)
		late.Reset(time.Until(deadline))
		return claim(bytes)
	}
	err := rn.collectOut(ctx, h, guest, at, meter)
	if !latest {
		return err
	}
	return cmp.Or(err, rn.collectChanges(ctx, h, guest, meter))
}

// CollectSaved collects the /out of a live task that has no VM from its last checkpoint, if it has one.
func (rn *Runner) CollectSaved(h *taskstore.Handle) {
	const timeout = 2 * time.Minute
	stored := h.Snapshot()
	_, notCollected := os.Stat(rn.Tasks.Dir(h.ID, taskstore.OutputsFile))
	checkpoints, _ := os.ReadDir(string(rn.Tasks.Chain(h.ID)))
	if stored.State.Ended() || stored.InspectOnly || notCollected == nil || len(checkpoints) == 0 {
		return
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("it took longer than %v", timeout))
	defer cancel()
	if stored.ResumeAt == nil {
		h.Say("%s is taken from the last checkpoint, so it may lack later changes", channel.OutDir)
	}
	collect := func(guest *channel.Session) error {
		info, at, err := rn.Tasks.FindCheckpoint(h.ID, "")
		if err != nil {
			return err
		}
		latest := stored.ResumeAt != nil || at.Cause == taskstore.CauseCancel && stored.Chosen != info.Number
		h.Note(func(r *taskstore.Record) { r.OldOutputs = !latest })
		return rn.collectInTime(ctx, h, guest, at, rn.Budget.SharesOf(stored).Disk, latest)
	}
	if err := rn.InCheckpoint(ctx, h.ID, "", collect); err != nil {
		h.Say("%s is not collected, but hutch exec can still look at it: %v", channel.OutDir, err)
	}
}

// leftOut names in the log the first entries of a folder that are dropped. done counts the rest.
func leftOut(h *taskstore.Handle, dir string) (dropped func(name, why string), done func()) {
	const maxNamed = 20
	count := 0
	dropped = func(name, why string) {
		count++
		if count <= maxNamed {
			h.Say("%s/%s is left out: %s", dir, name, why)
		}
	}
	return dropped, func() {
		if count > maxNamed {
			h.Say("%d more entries of %s are left out", count-maxNamed, dir)
		}
	}
}
