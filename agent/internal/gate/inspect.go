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

// inspect reads the start of a body into the request, for its verdict. It returns a reader of the whole body.
func inspect(r *grant.Request, body io.Reader) (io.Reader, error) {
	start, err := io.ReadAll(io.LimitReader(body, grant.InspectLimit+1))
	r.Body, r.BodyCut = start[:min(len(start), grant.InspectLimit)], len(start) > grant.InspectLimit
	return io.MultiReader(bytes.NewReader(start), body), err
}

// inspectLimited is inspect within the task's limit on large bodies.
// A large body holds one of the tokens in largeBodies until it has been passed on, or its stream ends.
func (c *call) inspectLimited() error {
	first, err := io.ReadAll(io.LimitReader(c.body, smallBody))
	if err != nil {
		return err
	}
	body := io.MultiReader(bytes.NewReader(first), c.body)
	if len(first) < smallBody {
		c.body, err = inspect(c.request, body)
		return err
	}
	release, err := c.takeLargeBody(c.ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(c.ctx, release)
	body, err = inspect(c.request, body)
	if err == nil && c.wantsWholeBody() {
		return c.spoolForVerdict(body, release)
	}
	c.body = io.MultiReader(io.LimitReader(body, grant.InspectLimit+1), onRead(release), body)
	return err
}

// takeLargeBody waits for one of the tokens. release may be called more than once.
func (s *Session) takeLargeBody(ctx context.Context) (release func(), _ error) {
	select {
	case s.largeBodies <- struct{}{}:
		return sync.OnceFunc(func() { <-s.largeBodies }), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// wantsWholeBody is false for a body that announces more than is judged, which is then refused unread.
func (c *call) wantsWholeBody() bool {
	return c.request.BodyCut && c.length <= grant.WholeBodyLimit &&
		grant.NeedsWholeBody(c.task.Grants, c.task.Ceiling(c.cfg), c.request, c.task.Ancestors...)
}

// spoolForVerdict keeps a body in a file, from which it is judged and then sent. The file is removed when the body's token is.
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

// onRead is an empty reader. In a MultiReader, it calls its function once the readers before it are used up.
type onRead func()

func (reached onRead) Read([]byte) (int, error) {
	reached()
	return 0, io.EOF
}
