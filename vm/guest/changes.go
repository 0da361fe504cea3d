package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/vm/channel"
)

// perRunFolders are the folders whose contents are left out of an image that is made from this VM.
var perRunFolders = []string{"/proc", "/sys", "/dev", "/tmp", "/etc/hutch", "/state", channel.TaskDir, channel.OutDir}

// packForImage has a packer keep all that an image holds, and nothing of this run.
func packForImage(packer *archive.Packer) {
	packer.HardLinks, packer.Attributes = true, true
	packer.Skip = func(file string, _ fs.DirEntry) (bool, error) {
		return slices.Contains(perRunFolders, path.Dir(file)), nil
	}
}

// changesFolder is the file system that takes all of a task's writes. No path leads there once the root is mounted, so it is held open.
type changesFolder struct{ fd int }

func (c changesFolder) path(name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", c.fd, name)
}

func (g *guest) getChanges(stream *channel.Stream, request channel.Changes) (err error) {
	out := bufio.NewWriterSize(stream, 32<<10)
	packer := archive.NewPacker(out)
	if request.Workspace {
		err = g.workspace.packChanges(packer, g.changes)
	} else {
		packForImage(packer)
		err = packer.AddChanges(g.changes.path("upper"), "/")
	}
	if err != nil {
		return err
	}
	return errors.Join(packer.Close(), out.Flush())
}
