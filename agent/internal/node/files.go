package node

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/image"
)

// fetch copies files from a guest, as a tar that is safe to unpack.
func fetch(ctx context.Context, guest *channel.Session, files channel.Files, to io.Writer, limit units.Size, dropped func(name, why string)) (int, error) {
	stream, err := guest.Open(ctx, channel.KindGet, files)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	kept, err := archive.Sift(to, stream, int64(limit), dropped)
	if errors.Is(err, archive.ErrTooLarge) {
		err = fmt.Errorf("it is larger than %v (limits.out in hutch.yaml)", limit)
	}
	return kept, err
}

// Outputs writes a tar of what was in a task's /out when it ended.
func (n *Node) Outputs(id string, to io.Writer) error {
	return n.copyOutputs(id, channel.OutDir, ".", to)
}

// copyOutputs writes the collected files at or below source, with name in its place.
func (n *Node) copyOutputs(id, source, name string, to io.Writer) error {
	out := tar.NewWriter(to)
	found := source == channel.OutDir
	file, err := n.OpenOutputs(id)
	if err == nil {
		defer file.Close()
	}
	for in := tar.NewReader(file); err == nil; {
		var header *tar.Header
		if header, err = in.Next(); err != nil {
			break
		}
		if rest, ok := strings.CutPrefix(path.Join(channel.OutDir, header.Name)+"/", source+"/"); ok {
			found, header.Name, header.Format = true, path.Join(name, rest), tar.FormatUnknown
			if err = out.WriteHeader(header); err == nil {
				_, err = io.Copy(out, in)
			}
		}
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !found {
		return Invalid(fmt.Errorf("the task left no %s", source))
	}
	return out.Close()
}

// CopyFrom writes a tar of a path in a task. With a final "/.", it is the folder's contents.
func (n *Node) CopyFrom(ctx context.Context, by Principal, id, source string, to io.Writer, dropped func(name, why string)) error {
	files := channel.Files{Path: inGuest(source), Contents: strings.HasSuffix(source, "/.")}
	j, err := n.job(id)
	if err != nil {
		return err
	}
	if n.snapshot(j).State.Ended() && strings.HasPrefix(files.Path+"/", channel.OutDir+"/") {
		if files.Contents {
			return n.copyOutputs(id, files.Path, ".", to)
		}
		return n.copyOutputs(id, files.Path, path.Base(files.Path), to)
	}
	return n.lookInto(ctx, by, j, "copy out "+files.Path, func(guest *channel.Session) error {
		_, err := fetch(ctx, guest, files, to, n.Settings().Limits.Out, dropped)
		return err
	})
}

// CopyTo unpacks a tar in a running task.
func (n *Node) CopyTo(ctx context.Context, by Principal, id, dir string, rename bool, tar io.Reader) error {
	return n.visit(ctx, by, id, "copy into "+inGuest(dir), func(r *run) error {
		return r.session.Put(ctx, channel.Files{Path: inGuest(dir), Rename: rename, User: r.user()}, tar)
	})
}

func inGuest(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(channel.TaskDir, name)
}

// CommitImage makes an image of the files that a task had at its last checkpoint.
func (n *Node) CommitImage(ctx context.Context, by Principal, id, name string) (made image.Image, err error) {
	j, err := n.job(id)
	if err != nil {
		return made, err
	}
	stored := n.snapshot(j)
	if !stored.State.Ended() {
		return made, conflict("task %s is %s: wait for it to end", id, stored.State)
	}
	meta := image.Image{Name: name, Source: "task " + id, Arch: runtime.GOARCH, Config: stored.ImageConfig}
	if err := n.lookInto(ctx, by, j, "commit as image "+name, func(guest *channel.Session) error {
		stream, err := guest.Open(ctx, channel.KindGet, channel.Files{Path: "/", Image: true})
		if err != nil {
			return err
		}
		defer stream.Close()
		content, stored := n.Store(stream)
		defer stored()
		made, err = n.Images.Import(ctx, meta, int64(n.Settings().Limits.Image), func(yield func(io.Reader, error) bool) { yield(content, nil) })
		return err
	}); err != nil {
		return made, err
	}
	return made, n.DB.Append(audit.Record{Kind: audit.Config, Task: id, Principal: by.Name, Image: made.Digest, Detail: "made image " + name})
}

// OpenOutputs opens the tar of what was in a task's /out, once it has checked that.
func (n *Node) OpenOutputs(id string) (*os.File, error) {
	j, err := n.job(id)
	if err != nil {
		return nil, err
	}
	r := n.snapshot(j)
	if r.Dropped {
		return nil, conflict("task %s: %s", id, api.DroppedNote)
	}
	return r.OutputsSum.Open(n.dir(id, outputsFile))
}
