package client

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/archive"
	"github.com/hutch/hutch/internal/transfer"
)

// Open reads one file of a task, and gives its size. A relative name starts from /task.
func (c *Client) Open(ctx context.Context, id, name string) (content io.ReadCloser, size int64, err error) {
	body, err := c.node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/files?path=%s", id, name), nil, nil)
	if err != nil {
		return nil, 0, err
	}
	files := tar.NewReader(body)
	header, err := files.Next()
	if errors.Is(err, io.EOF) || err == nil && header.Typeflag != tar.TypeReg {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		body.Close()
		return nil, 0, err
	}
	return struct {
		io.Reader
		io.Closer
	}{files, body}, header.Size, nil
}

// WriteFile writes a file in a running task, through any links, and makes the folders above it.
// A file that exists keeps its owner and its mode, but becomes executable if mode is.
func (c *Client) WriteFile(ctx context.Context, id, name string, content []byte, mode fs.FileMode) error {
	dir, entry := path.Split(name)
	if entry == "" || entry == "." || entry == ".." {
		return fmt.Errorf("%q does not name a file", name)
	}
	if inTask := strings.TrimPrefix(name, "/task/"); filepath.IsLocal(inTask) {
		dir, entry = ".", inTask // so that the task's user owns the new folders too
	}
	return c.node.Upload(ctx, http.MethodPut, api.Path("/tasks/%s/files?path=%s", id, dir), nil, func(w io.Writer) error {
		out := tar.NewWriter(w)
		header := &tar.Header{Name: entry, Mode: int64(mode.Perm()), Size: int64(len(content)), ModTime: time.Now(), Format: tar.FormatPAX}
		archive.MarkOverwrite(header)
		err := out.WriteHeader(header)
		if err == nil {
			_, err = out.Write(content)
		}
		return errors.Join(err, out.Close())
	}, nil)
}

// Outputs copies what was in a task's /out when it ended into a folder, without git's own files.
func (c *Client) Outputs(ctx context.Context, id, dir string) error {
	body, err := c.node.Open(ctx, http.MethodGet, api.Path("/tasks/%s/outputs", id), nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return transfer.Unpack(body, dir, ".", c.notify)
}
