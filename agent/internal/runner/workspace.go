package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/workspace"
)

// putInputs unpacks the inputs in /task, or mounts them there if they are a workspace.
func (r *Run) putInputs(inputs io.Reader) error {
	project := r.task.Snapshot().Project
	if project == nil {
		return r.session.Put(r.ctx, channel.Files{Path: channel.TaskDir, User: r.user()}, inputs)
	}
	spool, err := durable.Create(r.runner.Tasks.Dir(r.task.ID))
	if err != nil {
		return err
	}
	defer spool.Discard()
	request := channel.Workspace{User: r.user(), Except: project.Except, Ignore: project.Ignore}
	return workspace.Put(r.ctx, r.session, request, inputs, spool.File, r.quota.Disk.Meter(space.Half, space.Step))
}

// FetchChanges copies what a guest says has changed in its workspace. It tells meter of each write beforehand.
func (rn *Runner) FetchChanges(ctx context.Context, guest *channel.Session, to io.Writer, meter func(bytes int64) error) error {
	stream, err := guest.Open(ctx, channel.KindChanges, channel.Changes{Workspace: true})
	if err != nil {
		return err
	}
	defer stream.Close()
	limit := rn.Config.OrDefault().Limits.Out
	size, err := io.Copy(space.MeteredWriter(to, meter), io.LimitReader(stream, int64(limit)+1))
	if size > int64(limit) {
		return fmt.Errorf("they are larger than %v (name what is not wanted in .gitignore, or raise limits.out in hutch.yaml)", limit)
	}
	return err
}

// collectChanges stores the changes to a task's workspace, so that they outlast its checkpoints.
func (rn *Runner) collectChanges(ctx context.Context, h *taskstore.Handle, guest *channel.Session, meter func(bytes int64) error) error {
	if h.Snapshot().Project == nil {
		return nil
	}
	file, err := durable.Create(rn.Tasks.Dir(h.ID))
	if err != nil {
		return fmt.Errorf("collect the workspace's changes: %w", err)
	}
	defer file.Discard()
	sum := durable.NewSummer()
	if err = rn.FetchChanges(ctx, guest, io.MultiWriter(file, sum), meter); err == nil {
		err = file.Commit(rn.Tasks.Dir(h.ID, taskstore.ChangesFile))
	}
	if err != nil {
		return fmt.Errorf("collect the workspace's changes: %w", cmp.Or(context.Cause(ctx), err))
	}
	h.Note(func(stored *taskstore.Record) { stored.ChangesSum = sum.Checksum() })
	return nil
}
