package gate

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/grant"
)

const (
	// smallBody is what each of a task's streams may hold for a verdict.
	smallBody = 32 << 10
	// maxLargeBodies is how many of them may hold more at once.
	maxLargeBodies = 4
)

// inspect gives a request the start of its body to be judged by, and returns all of the body.
func inspect(r *grant.Request, body io.Reader) (io.Reader, error) {
	start, err := io.ReadAll(io.LimitReader(body, grant.InspectLimit+1))
	r.Body, r.BodyCut = start[:min(len(start), grant.InspectLimit)], len(start) > grant.InspectLimit
	return io.MultiReader(bytes.NewReader(start), body), err
}

// inspectInTurn is inspect for a guest's request. A large body keeps its turn until it has been passed on, or its stream ends.
func (c *call) inspectInTurn() error {
	first, err := io.ReadAll(io.LimitReader(c.body, smallBody))
	if err != nil {
		return err
	}
	body := io.MultiReader(bytes.NewReader(first), c.body)
	if len(first) < smallBody {
		c.body, err = inspect(c.request, body)
		return err
	}
	select {
	case c.largeBodies <- struct{}{}:
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
	release := sync.OnceFunc(func() { <-c.largeBodies })
	context.AfterFunc(c.ctx, release)
	body, err = inspect(c.request, body)
	if err == nil && c.wantsWholeBody() {
		return c.spoolForVerdict(body, release)
	}
	c.body = io.MultiReader(io.LimitReader(body, grant.InspectLimit+1), onRead(release), body)
	return err
}

// wantsWholeBody is false for a body that announces more than is judged, which is then refused unread.
func (c *call) wantsWholeBody() bool {
	return c.request.BodyCut && c.length <= grant.WholeBodyLimit &&
		grant.NeedsWholeBody(c.task.Grants, c.task.Ceiling(c.cfg), c.request, c.task.Ancestors...)
}

// spoolForVerdict keeps a body in a file, from which it is judged and then sent. The file lasts as long as the body's turn.
func (c *call) spoolForVerdict(body io.Reader, release func()) error {
	file, err := c.gate.Proposals.Spool()
	if err != nil {
		return unavailable{fmt.Errorf("store the body to judge it: %w", err)}
	}
	content, stored := c.task.Space.Spool(body, space.Half)
	discard := sync.OnceFunc(func() {
		file.Discard()
		stored()
	})
	context.AfterFunc(c.ctx, discard)
	size, err := io.Copy(file, io.LimitReader(content, grant.WholeBodyLimit+1))
	if err != nil {
		return unavailable{fmt.Errorf("store the body to judge it: %w", err)}
	}
	c.request.Whole = io.NewSectionReader(file, 0, size)
	c.body = io.MultiReader(io.NewSectionReader(file, 0, size), onRead(discard), onRead(release), body)
	return nil
}

// onRead is an empty reader that tells when it is reached.
type onRead func()

func (reached onRead) Read([]byte) (int, error) {
	reached()
	return 0, io.EOF
}
