package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm/channel"
)

// collect stores the /out of a task whose steps are over.
func (r *run) collect(ctx context.Context) error {
	if !r.where().Exit.HasOut || r.node.snapshot(r.job).InspectOnly {
		return nil
	}
	return r.node.collect(ctx, r.job, r.session, r.shares.disk.Meter(space.Half, 0))
}

// collect tells meter of each write beforehand.
func (n *Node) collect(ctx context.Context, j *job, guest *channel.Session, meter func(bytes int64) error) error {
	file, err := durable.Create(n.dir(j.ID))
	if err != nil {
		return fmt.Errorf("collect /out: %w", err)
	}
	defer file.Discard()
	dropped, done := n.leftOut(j, channel.OutDir)
	files := channel.Files{Path: channel.OutDir, Contents: true}
	sum := durable.NewSummer()
	kept, err := fetch(ctx, guest, files, space.MeteredWriter(io.MultiWriter(file, sum), meter), n.Settings().Limits.Out, dropped)
	done()
	if err == nil {
		err = file.Commit(n.dir(j.ID, outputsFile))
	}
	if err != nil {
		return fmt.Errorf("collect /out: %w", cmp.Or(context.Cause(ctx), err))
	}
	n.note(j, func(stored *record) { stored.Outputs, stored.OutputsSum = kept, sum.Checksum() })
	return nil
}

// collectInTime is collect for a task that is cut short. Its guest may be stuck, so it has to keep up a pace.
func (n *Node) collectInTime(ctx context.Context, j *job, guest *channel.Session, account *space.Account) error {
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
	return n.collect(ctx, j, guest, func(bytes int64) error {
		deadline = deadline.Add(time.Duration(bytes) * perMiB >> 20)
		late.Reset(time.Until(deadline))
		return claim(bytes)
	})
}

// collectSaved collects the /out of a live task that has no VM from its last checkpoint, if it has one.
func (n *Node) collectSaved(j *job) {
	const timeout = 2 * time.Minute
	n.mu.Lock()
	stored, shares := j.clone(), n.sharesOf(&j.record)
	n.mu.Unlock()
	_, notCollected := os.Stat(n.dir(j.ID, outputsFile))
	checkpoints, _ := os.ReadDir(string(n.chain(j.ID)))
	if stored.State.Ended() || stored.InspectOnly || notCollected == nil || len(checkpoints) == 0 {
		return
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("it took longer than %v", timeout))
	defer cancel()
	if stored.ResumeAt == nil {
		n.say(j, "%s is taken from the last checkpoint, so it may lack later changes", channel.OutDir)
	}
	if err := n.inLastCheckpoint(ctx, j.ID, func(guest *channel.Session) error { return n.collectInTime(ctx, j, guest, shares.disk) }); err != nil {
		n.say(j, "%s is not collected, but hutch exec can still look at it: %v", channel.OutDir, err)
	}
}

// leftOut names in the log the first entries of a folder that are dropped. done counts the rest.
func (n *Node) leftOut(j *job, dir string) (dropped func(name, why string), done func()) {
	const maxNamed = 20
	count := 0
	dropped = func(name, why string) {
		count++
		if count <= maxNamed {
			n.say(j, "%s/%s is left out: %s", dir, name, why)
		}
	}
	return dropped, func() {
		if count > maxNamed {
			n.say(j, "%d more entries of %s are left out", count-maxNamed, dir)
		}
	}
}
