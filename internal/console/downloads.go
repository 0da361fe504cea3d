package console

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime"
	"path"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/transfer"
)

// attach makes the answer a file to save. A browser never opens it as a page of the console.
func (c *call) attach(name string) {
	header := c.Response.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": text.Line(path.Base(name))}))
	header.Add("Content-Security-Policy", "sandbox")
}

func (c *call) send(name string, content io.Reader) (any, error) {
	c.attach(name)
	_, err := io.Copy(c, content)
	return nil, err
}

func (c *call) body() (any, error) {
	attachment := c.Query("attachment")
	body, err := c.Backend.Body(c.ref(), attachment)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return c.send(cmp.Or(attachment, c.ref().ID+".body"), body)
}

func (c *call) bodySum() (any, error) {
	body, err := c.Backend.Body(c.ref(), "")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, body)
	return map[string]string{"sha256": fmt.Sprintf("%x", sum.Sum(nil))}, err
}

func (c *call) allOutputs() (any, error) {
	outputs, err := c.Backend.Outputs(c.ref())
	if err != nil {
		return nil, err
	}
	defer outputs.Close()
	c.attach(c.ref().ID + "-out.tar")
	return nil, transfer.Download(c, outputs)
}

// eachOutput visits a task's files until visit returns false.
func (c *call) eachOutput(visit func(name string, size int64, content io.Reader) bool) error {
	outputs, err := c.Backend.Outputs(c.ref())
	if err != nil {
		return err
	}
	defer outputs.Close()
	for entries := tar.NewReader(outputs); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || header.Typeflag == tar.TypeReg && !visit(path.Clean(header.Name), header.Size, entries) {
			return err
		}
	}
}

func (c *call) listOutputs() (any, error) {
	type file struct {
		Name string `json:"name"`
		Size int64  `json:"size"`
	}
	page := Page[file]{Items: []file{}}
	err := c.eachOutput(func(name string, size int64, _ io.Reader) bool {
		if len(page.Items) == PageSize {
			page.Next = name
			return false
		}
		page.Items = append(page.Items, file{name, size})
		return true
	})
	return page, err
}

func (c *call) output() (any, error) {
	wanted := c.Query("name")
	outcome := fmt.Errorf("output %s: %w", wanted, store.ErrNotFound)
	err := c.eachOutput(func(name string, _ int64, content io.Reader) bool {
		if name == wanted {
			_, outcome = c.send(name, content)
		}
		return name != wanted
	})
	return nil, cmp.Or(err, outcome)
}
