package guest

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path"

	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/vm/channel"
)

func putFiles(stream *channel.Stream, files channel.Files) error {
	user, err := findUser(files.User)
	if err != nil {
		return err
	}
	dir, name := files.Path, "."
	if info, err := os.Stat(dir); files.Rename && (err != nil || !info.IsDir()) {
		dir, name = path.Split(dir)
	}
	unpacker := archive.Unpacker{Rename: name, Owner: &archive.Owner{UID: int(user.uid), GID: int(user.gid)}, AllowOverwrite: true}
	if err := unpacker.Unpack(stream, dir); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, stream)
	return err
}

func getFiles(stream *channel.Stream, files channel.Files) error {
	out := bufio.NewWriterSize(stream, 32<<10)
	packer := archive.NewPacker(out)
	if files.Image {
		packForImage(packer)
	}
	name := path.Base(files.Path)
	if files.Contents || name == "/" {
		name = "."
	}
	if files.Path == channel.OutDir && files.Contents && !exists(files.Path) {
		return errors.Join(packer.Close(), out.Flush()) // a task that has removed it has no outputs
	}
	if err := packer.Add(files.Path, name); err != nil {
		return err
	}
	return errors.Join(packer.Close(), out.Flush())
}

func isEmpty(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return true
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(1)
	return len(names) == 0
}
