package visit

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/vm/channel"
)

// ReadFile gives use one regular file of a task, through any links.
func (v *Visitor) ReadFile(ctx context.Context, principal, id, name string, use func(size int64, content io.Reader) error) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	packed, pipe := io.Pipe()
	var copying sync.WaitGroup
	defer copying.Wait()
	defer packed.Close()
	copying.Go(func() { pipe.CloseWithError(v.CopyFrom(ctx, principal, id, name, pipe, func(string, string) {})) })
	files := tar.NewReader(packed)
	header, err := files.Next()
	switch {
	case errors.Is(err, io.EOF), err == nil && header.Typeflag != tar.TypeReg:
		return errkind.Invalid(fmt.Errorf("%s is not a regular file", name))
	case err != nil && strings.HasSuffix(err.Error(), syscall.ENOENT.Error()): // a guest's errors cross the channel as text
		return errkind.NotFound(err)
	case err != nil:
		return err
	}
	return use(header.Size, files)
}

// WriteFile writes a file in a running task, through any links, and makes the folders above it.
// A file that exists keeps its owner and its mode, but becomes executable if mode is.
func (v *Visitor) WriteFile(ctx context.Context, principal, id, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	name = inGuest(name)
	dir, entry := path.Split(name)
	if inTask, ok := strings.CutPrefix(name, channel.TaskDir+"/"); ok {
		dir, entry = channel.TaskDir, inTask // so that the task's user owns the new folders too
	}
	header := &tar.Header{Name: entry, Mode: int64(mode.Perm()), Size: size, ModTime: time.Now(), Format: tar.FormatPAX}
	archive.MarkOverwrite(header)
	packed, err := packOne(header, content)
	if err != nil {
		return errkind.Invalid(err)
	}
	return v.visit(ctx, principal, id, "write "+name, func(guest runner.Guest) error { return guest.Put(ctx, dir, false, packed) })
}

func checkFileName(name string) error {
	if _, last := path.Split(name); last == "" || last == "." || last == ".." || strings.Contains(name, "\x00") {
		return errkind.Invalid(fmt.Errorf("%q does not name a file", name))
	}
	return nil
}

// packOne is a tar of one entry. It reads content only as it is read itself.
func packOne(header *tar.Header, content io.Reader) (io.Reader, error) {
	const block = 512
	var head bytes.Buffer
	err := tar.NewWriter(&head).WriteHeader(header)
	end := make([]byte, (block-header.Size%block)%block+2*block)
	return io.MultiReader(&head, content, bytes.NewReader(end)), err
}
