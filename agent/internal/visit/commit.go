package visit

import (
	"bufio"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/image"
)

// CommitImage makes an image of the files that a task had at its last checkpoint.
func (v *Visitor) CommitImage(ctx context.Context, principal, id, name string) (made image.Image, err error) {
	h, err := v.Tasks.Get(id)
	if err != nil {
		return made, err
	}
	stored := h.Snapshot()
	if err := v.checkCommit(stored); err != nil {
		return made, err
	}
	base, err := v.Images.OpenBase(ctx, stored.ImageDigest)
	if err == nil {
		defer base.Close()
	} else if !errors.Is(err, image.ErrNotFound) { // the VM can still read an image that has been removed or replaced
		return made, err
	}
	meta := image.Image{Name: name, Source: "task " + id, Arch: runtime.GOARCH, Config: stored.ImageConfig}
	if err := v.lookInto(ctx, principal, h, "commit as image "+name, func(guest *channel.Session) error {
		made, err = v.commitFrom(ctx, guest, meta, base)
		return err
	}); err != nil {
		return made, err
	}
	return made, v.DB.Append(audit.Record{Kind: audit.Config, Task: id, Principal: principal, Image: made.Digest, Detail: "made image " + name})
}

// checkCommit refuses a task whose last checkpoint lacks the work of a step that succeeded, since the image would lack it too.
func (v *Visitor) checkCommit(stored taskstore.Record) error {
	if !stored.State.Ended() {
		return errkind.Conflict("task %s is %s: wait for it to end", stored.ID, stored.State)
	}
	_, at, err := v.Tasks.FindCheckpoint(stored.ID, "")
	if err != nil {
		return err
	}
	if stored.Sandbox && v.outdatedNote(stored.Task) != "" {
		return errkind.Conflict("sandbox %s has no checkpoint from its end, so the image would lack its later work (leave checkpoints on)", stored.ID)
	}
	unsaved := stored.Steps[min(at.Step, len(stored.Steps)):]
	if slices.ContainsFunc(unsaved, func(step api.Step) bool { return step.State == api.Succeeded }) {
		return errkind.Conflict("task %s has no checkpoint from after step %d, so the image would lack its work (see hutch logs %[1]s)", stored.ID, at.Step+1)
	}
	return nil
}

// commitFrom reads only the changes to base. It reads the whole root if base is nil, or if the guest is of an earlier release.
func (v *Visitor) commitFrom(ctx context.Context, guest *channel.Session, meta image.Image, base *image.Base) (image.Image, error) {
	kind, request := channel.KindChanges, any(channel.Changes{})
	if base == nil {
		kind, request = channel.KindGet, channel.Files{Path: "/", Image: true}
	}
	stream, tar, err := openTar(ctx, guest, kind, request)
	if err != nil && base != nil && strings.Contains(err.Error(), channel.ErrUnknownKind(kind).Error()) {
		return v.commitFrom(ctx, guest, meta, nil)
	}
	if err != nil {
		return image.Image{}, err
	}
	defer stream.Close()
	content, done := v.Budget.Spool(tar)
	defer done()
	changes := image.Changes{Base: base, Tar: content, Claim: v.Budget.Account("").Meter(space.All, 0)}
	return v.Images.Commit(ctx, meta, int64(v.Config.OrDefault().Limits.Image), changes)
}

// openTar waits for the first byte of the answer, so that a refusal comes from here.
func openTar(ctx context.Context, guest *channel.Session, kind channel.Kind, request any) (io.Closer, io.Reader, error) {
	stream, err := guest.Open(ctx, kind, request)
	if err != nil {
		return nil, nil, err
	}
	tar := bufio.NewReader(stream)
	if _, err := tar.Peek(1); err != nil {
		stream.Close()
		return nil, nil, err
	}
	return stream, tar, nil
}
