package visit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/changes"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/vm/channel"
)

const changesTimeout = time.Hour

// Span is two times in a task's life, by the names of its checkpoints. Left empty, they are its start and now.
type Span struct{ From, To string }

// Diff writes what a task has changed in its workspace, as a patch.
func (v *Visitor) Diff(ctx context.Context, principal, id string, span Span, to io.Writer, dropped changes.Dropped) error {
	return v.compare(ctx, principal, id, span, nil, dropped, func(list []changes.Change) error { return changes.WritePatch(ctx, to, list) })
}

// Changes writes the same for changes.Apply, which is to run on dir. Unless span has a start, it builds on the last apply there.
func (v *Visitor) Changes(ctx context.Context, principal, id string, span Span, dir string, to io.Writer, dropped changes.Dropped) (err error) {
	var files []api.AppliedFile
	if span.From == "" {
		if files, err = v.Tasks.Applied(id, dir); err != nil {
			return err
		}
	}
	applied := map[string]changes.ID{}
	for _, file := range files {
		applied[string(file.Name)] = changes.ID(file.Version)
	}
	return v.compare(ctx, principal, id, span, applied, dropped, func(list []changes.Change) error { return changes.WriteTar(to, list, applied) })
}

func (v *Visitor) compare(
	ctx context.Context, principal, id string, span Span, applied map[string]changes.ID, dropped changes.Dropped, use func([]changes.Change) error,
) error {
	ctx, cancel := context.WithTimeoutCause(ctx, changesTimeout, fmt.Errorf("it took longer than %v", changesTimeout))
	defer cancel()
	h, err := v.Tasks.Get(id)
	if err != nil {
		return err
	}
	stored := h.Snapshot()
	if stored.Project == nil {
		return errkind.Conflict("task %s has no workspace (start one with hutch run --workspace DIR)", id)
	}
	what := fmt.Sprintf("read the workspace's changes from %s to %s", cmp.Or(span.From, "0"), cmp.Or(span.To, "now"))
	if err := v.auditVisit(principal, id, what); err != nil {
		return err
	}
	var tars [3]*io.SectionReader
	for i, open := range []func() (*os.File, error){
		func() (*os.File, error) { return stored.InputsSum.Open(v.Tasks.Dir(id, taskstore.InputsFile)) },
		func() (*os.File, error) { return v.changesAt(ctx, h, cmp.Or(span.From, "0")) },
		func() (*os.File, error) { return v.changesAt(ctx, h, span.To) },
	} {
		file, err := open()
		if errors.Is(err, errUnchanged) {
			continue
		}
		if err != nil {
			return err
		}
		defer file.Close()
		size, err := file.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		tars[i] = io.NewSectionReader(file, 0, size)
	}
	if span.To == "" && v.Tasks.LostChanges(&stored) {
		if note := v.outdatedNote(stored.Task); note != "" {
			dropped("its last changes", note)
		}
	}
	list, err := changes.Comparison{Workspace: tars[0], From: tars[1], To: tars[2], Except: stored.Project.Except, Applied: applied}.Changes(ctx, dropped)
	if err != nil {
		return err
	}
	return use(list)
}

var errUnchanged = errors.New("the task has not begun")

// changesAt opens a tar of the changes at a checkpoint, or the latest ones if it names none.
func (v *Visitor) changesAt(ctx context.Context, h *taskstore.Handle, checkpoint string) (*os.File, error) {
	stored := h.Snapshot()
	switch {
	case checkpoint != "":
		if info, _, err := v.Tasks.FindCheckpoint(h.ID, checkpoint); err != nil || info.Number == 0 {
			return nil, cmp.Or(err, errUnchanged)
		}
	case stored.State.Ended():
		if file, err := stored.ChangesSum.Open(v.Tasks.Dir(h.ID, taskstore.ChangesFile)); !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
	case stored.State == api.Running:
		return v.liveChanges(ctx, h)
	default:
		if all, err := v.Tasks.Checkpoints(h.ID); err != nil || len(all) == 0 {
			return nil, cmp.Or(err, errUnchanged)
		}
	}
	return v.spoolChanges(ctx, stored, func(use func(*channel.Session) error) error { return v.Runner.InCheckpoint(ctx, h.ID, checkpoint, use) })
}

// liveChanges asks a running task. If that ends or parks meanwhile, it is what the task has left.
func (v *Visitor) liveChanges(ctx context.Context, h *taskstore.Handle) (*os.File, error) {
	changed := v.Tasks.Changed()
	if guest, err := v.running(ctx, h.ID); err == nil {
		leave := guest.Visit()
		file, err := v.spoolChanges(ctx, h.Snapshot(), func(use func(*channel.Session) error) error { return use(guest.Session()) })
		leave()
		if err == nil || guest.Context().Err() == nil {
			return file, err
		}
	}
	if h.Snapshot().State == api.Running {
		if err := notify.Wait(ctx, changed); err != nil {
			return nil, err
		}
	}
	return v.changesAt(ctx, h, "")
}

// spoolChanges asks the guest that enter provides. The file has no name, so it is gone once it is closed.
func (v *Visitor) spoolChanges(ctx context.Context, stored taskstore.Record, enter func(use func(*channel.Session) error) error) (*os.File, error) {
	file, err := durable.Create(v.Tasks.Dir(stored.ID))
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = enter(func(guest *channel.Session) error {
			return v.Runner.FetchChanges(ctx, guest, file, v.Budget.SharesOf(stored).Disk.Meter(space.Half, space.Step))
		})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read the workspace's changes: %w", err), file.Close())
	}
	return file.File, nil
}
