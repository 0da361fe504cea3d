package visit

import (
	"context"
	"io"
	"path"
	"runtime"
	"strings"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/image"
)

// CopyFrom writes a tar of a path in a task. With a final "/.", it is the folder's contents.
func (v *Visitor) CopyFrom(ctx context.Context, principal, id, source string, to io.Writer, dropped func(name, why string)) error {
	files := channel.Files{Path: inGuest(source), Contents: strings.HasSuffix(source, "/.")}
	h, err := v.Tasks.Get(id)
	if err != nil {
		return err
	}
	if h.Snapshot().State.Ended() && strings.HasPrefix(files.Path+"/", channel.OutDir+"/") {
		if files.Contents {
			return v.Tasks.CopyOutputs(id, files.Path, ".", to)
		}
		return v.Tasks.CopyOutputs(id, files.Path, path.Base(files.Path), to)
	}
	return v.lookInto(ctx, principal, h, "copy out "+files.Path, func(guest *channel.Session) error {
		_, err := runner.Fetch(ctx, guest, files, to, v.Config.OrDefault().Limits.Out, dropped)
		return err
	})
}

// CopyTo unpacks a tar in a running task.
func (v *Visitor) CopyTo(ctx context.Context, principal, id, dir string, rename bool, tar io.Reader) error {
	return v.visit(ctx, principal, id, "copy into "+inGuest(dir), func(guest runner.Guest) error {
		return guest.Put(ctx, inGuest(dir), rename, tar)
	})
}

func inGuest(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(channel.TaskDir, name)
}

// CommitImage makes an image of the files that a task had at its last checkpoint.
func (v *Visitor) CommitImage(ctx context.Context, principal, id, name string) (made image.Image, err error) {
	h, err := v.Tasks.Get(id)
	if err != nil {
		return made, err
	}
	stored := h.Snapshot()
	if !stored.State.Ended() {
		return made, errkind.Conflict("task %s is %s: wait for it to end", id, stored.State)
	}
	meta := image.Image{Name: name, Source: "task " + id, Arch: runtime.GOARCH, Config: stored.ImageConfig}
	if err := v.lookInto(ctx, principal, h, "commit as image "+name, func(guest *channel.Session) error {
		stream, err := guest.Open(ctx, channel.KindGet, channel.Files{Path: "/", Image: true})
		if err != nil {
			return err
		}
		defer stream.Close()
		content, stored := v.Budget.Spool(stream)
		defer stored()
		oneLayer := func(yield func(io.Reader, error) bool) { yield(content, nil) }
		made, err = v.Images.Import(ctx, meta, int64(v.Config.OrDefault().Limits.Image), oneLayer)
		return err
	}); err != nil {
		return made, err
	}
	return made, v.DB.Append(audit.Record{Kind: audit.Config, Task: id, Principal: principal, Image: made.Digest, Detail: "made image " + name})
}
