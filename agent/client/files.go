package client

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/transfer"
)

// Open reads one file of a task, and gives its size. A relative name starts from /task.
func (c *Client) Open(ctx context.Context, id, name string) (content io.ReadCloser, size int64, err error) {
	return c.node.Raw(ctx, http.MethodGet, api.Path("/tasks/%s/file?path=%s", id, name), nil)
}

// WriteFile writes a file in a running task, through any links, and makes the folders above it.
// A file that exists keeps its owner and its mode, but becomes executable if mode is.
func (c *Client) WriteFile(ctx context.Context, id, name string, content []byte, mode fs.FileMode) error {
	route := api.Path("/tasks/%s/file?path=%s&mode=%s", id, name, fmt.Sprintf("%o", mode.Perm()))
	answer, _, err := c.node.Raw(ctx, http.MethodPut, route, content)
	if err != nil {
		return err
	}
	return answer.Close()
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
