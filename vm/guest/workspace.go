package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/ignore"
	"github.com/hutch/hutch/vm/channel"
)

// The workspace's files in the changesFolder.
const (
	workspaceImage = "workspace.erofs"
	workspaceLower = "workspace-lower"
	workspaceUpper = "workspace-upper"
	workspaceWork  = "workspace-work"
)

// workspace is a project in /task. It comes as one file system, which is much faster than making each file here.
type workspace struct {
	mounted atomic.Pointer[channel.Workspace]
}

func (g *guest) putWorkspace(stream *channel.Stream, request channel.Workspace) error {
	if g.workspace.mounted.Load() != nil {
		return nil // the VM was saved before the host had noted that
	}
	user, err := findUser(request.User)
	if err != nil {
		return err
	}
	if err := stream.Send(channel.Owner{UID: user.uid, GID: user.gid}); err != nil {
		return err
	}
	image, err := os.Create(g.changes.path(workspaceImage))
	if err != nil {
		return err
	}
	defer image.Close()
	if _, err := io.CopyBuffer(struct{ io.Writer }{image}, stream, make([]byte, channel.Window)); err != nil {
		return err
	}
	lower, upper, work := g.changes.path(workspaceLower), g.changes.path(workspaceUpper), g.changes.path(workspaceWork)
	err = inOrder(
		func() error { return mountFile(image, lower) },
		func() error { return errors.Join(os.Mkdir(upper, 0o755), os.Mkdir(work, 0o755)) },
		// The upper folder gives the overlay's top its owner, which git checks.
		func() error { return os.Chown(upper, int(user.uid), int(user.gid)) },
		func() error {
			options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on", lower, upper, work)
			return mount("overlay", channel.TaskDir, "overlay", unix.MS_NOATIME, options)
		},
	)
	if err == nil {
		g.workspace.mounted.Store(&request)
	}
	return err
}

// mountFile mounts an EROFS image through a loop device.
func mountFile(image *os.File, target string) error {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return fmt.Errorf("the kernel needs the loop driver (install hutch's kernel again): %w", err)
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return fmt.Errorf("find a loop device: %w", err)
	}
	device, err := os.Open(fmt.Sprint("/dev/loop", number))
	if err != nil {
		return err
	}
	defer device.Close()
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &unix.LoopConfig{Fd: uint32(image.Fd())}); err != nil {
		return fmt.Errorf("set up %s: %w", device.Name(), err)
	}
	return mount(device.Name(), target, "erofs", unix.MS_RDONLY, "")
}

func (w *workspace) packChanges(packer *archive.Packer, changes changesFolder) error {
	mounted := w.mounted.Load()
	if mounted == nil {
		return nil
	}
	matcher, err := ignore.NewForCopy(channel.TaskDir, mounted.Ignore, changes.cameWithWorkspace)
	if err != nil {
		return err
	}
	packer.Skip = func(file string, entry fs.DirEntry) (bool, error) {
		name := strings.TrimPrefix(file, channel.TaskDir+"/")
		if entry.Name() == ".git" || slices.Contains(mounted.Except, name) {
			return true, nil
		}
		if ignored, err := matcher.Ignores(file, entry.IsDir()); !ignored || err != nil {
			return false, err
		}
		return true, packer.Withhold(name)
	}
	return packer.AddChanges(changes.path(workspaceUpper), channel.TaskDir)
}

// cameWithWorkspace reports whether a file was copied in, under its present name or another.
func (c changesFolder) cameWithWorkspace(file string) bool {
	name := strings.TrimPrefix(file, channel.TaskDir)
	if _, err := os.Lstat(c.path(workspaceLower) + name); err == nil {
		return true
	}
	// What has moved with its folder is not in the upper layer. What has moved by itself is marked there.
	_, err := unix.Lgetxattr(c.path(workspaceUpper)+name, "trusted.overlay.origin", nil)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}
