// Package workspace puts a project into a guest, as one file system.
package workspace

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/hutch/hutch/vm/channel"
	"github.com/hutch/hutch/vm/internal/erofs"
)

// Put makes the files of a tar the guest's workspace. It builds the file system in spool, which must be empty,
// and tells claim of the space for each file beforehand.
func Put(ctx context.Context, guest *channel.Session, request channel.Workspace, files io.Reader, spool *os.File, claim func(bytes int64) error) error {
	stream, err := guest.Open(ctx, channel.KindWorkspace, request)
	if err != nil {
		return err
	}
	defer stream.Close()
	var owner channel.Owner
	if err := stream.Receive(&owner); errors.Is(err, io.EOF) {
		return nil // it has the workspace already
	} else if err != nil {
		return err
	}
	size, err := build(spool, files, owner, claim)
	if err != nil {
		return err
	}
	return stream.Deliver(io.NewSectionReader(spool, 0, size))
}

func build(spool *os.File, files io.Reader, owner channel.Owner, claim func(bytes int64) error) (size int64, err error) {
	const block = 4096
	writer := erofs.NewWriter(spool, math.MaxInt64)
	for in := tar.NewReader(bufio.NewReaderSize(files, 256<<10)); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return writer.Finish()
		}
		if err != nil {
			return 0, err
		}
		entry := &tar.Header{
			Typeflag: header.Typeflag, Name: header.Name, Linkname: header.Linkname, Size: header.Size,
			Mode: header.Mode & 0o777, ModTime: header.ModTime, Uid: int(owner.UID), Gid: int(owner.GID),
		}
		switch header.Typeflag {
		case tar.TypeDir:
			entry.Mode |= 0o700
		case tar.TypeReg, tar.TypeSymlink:
		default:
			return 0, fmt.Errorf("%.200q is not a file, folder or symbolic link", header.Name)
		}
		if err := claim(header.Size + block); err != nil {
			return 0, err
		}
		if err := writer.AddChange(entry, in); err != nil {
			return 0, fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
}
