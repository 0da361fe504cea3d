package visit

import (
	"context"
	"io"
	"runtime"

	"github.com/hutch/hutch/agent/internal/errkind"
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
