package visit

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/vm/channel"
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

func inGuest(name string) string { return path.Clean(runner.InTask(name)) }
