package gate

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/vm/channel"
)

// control serves what a task asks of hutch itself.
func (c *call) control(in *http.Request, intro channel.Request) *http.Response {
	if id, ok := strings.CutPrefix(in.URL.Path, "/proposals/"); ok && in.Method == http.MethodGet {
		return c.poll(id)
	}
	if name, ok := strings.CutPrefix(in.URL.Path, "/checkpoints/"); ok && in.Method == http.MethodPost {
		// The VM is saved while it waits for this answer, so every restore of the checkpoint repeats the request.
		if intro.Again {
			return textReply("restored\n")
		}
		if err := c.host.Checkpoint(c.ctx, name); err != nil {
			return c.explain(http.StatusConflict, "failed", err.Error(), "")
		}
		return textReply("saved\n")
	}
	if name, ok := strings.CutPrefix(in.URL.Path, "/attachments/"); ok && in.Method == http.MethodPut {
		return c.attach(name, intro)
	}
	return c.refuse(http.StatusNotFound, errors.New("there are only GET /proposals/ID, POST /checkpoints/NAME and PUT /attachments/NAME"))
}

// attach stores the request's body for the task's next proposals to show.
func (c *call) attach(name string, intro channel.Request) *http.Response {
	if err := approval.CheckAttachmentName(name); err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	if intro.BodyLost {
		return c.refuse(http.StatusBadGateway, ErrCutOff)
	}
	content, stored := c.task.Space.Spool(c.body, space.Half)
	defer stored()
	a, err := c.gate.Proposals.Attach(c.task.ID, name, content, c.cfg.Limits.Attachments)
	if errors.Is(err, approval.ErrTooLarge) {
		return c.refuse(http.StatusRequestEntityTooLarge, err)
	}
	if err != nil {
		return c.fail(err)
	}
	return textReply(fmt.Sprintf("attached %s: %d bytes, sha256:%s\n", a.Name, a.Size, a.Digest))
}

// ownProposal returns a proposal whose reply the task may have, or nil.
func (c *call) ownProposal(id string) *approval.Entry {
	e, err := c.gate.Proposals.Get(id)
	if err != nil || e.ID != id || e.Task != c.task.ID || e.Opaque {
		return nil
	}
	return e
}

func (c *call) poll(id string) *http.Response {
	e := c.ownProposal(id)
	if e == nil {
		return c.refuse(http.StatusNotFound, errors.New("this task has no such proposal"))
	}
	c.method, c.url = e.Method, e.URL
	if !e.Ready() {
		return c.accepted(e)
	}
	return c.outcome(id)
}

func textReply(body string) *http.Response {
	header := http.Header{"Content-Type": {"text/plain"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body))}
}
