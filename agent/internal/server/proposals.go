package server

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

// proposalHandlers show proposals, and take decisions on them.
type proposalHandlers struct{ node.Parts }

func (h proposalHandlers) routes() []route {
	return []route{
		{"GET /v1/proposals", anyRole, h.list},
		{"GET /v1/proposals/{proposal}", anyRole, h.show},
		{"GET /v1/proposals/{proposal}/body", anyRole, h.body},
		{"GET /v1/proposals/{proposal}/attachments/{name}", anyRole, h.attachment},
		{"POST /v1/decisions", roleApprove, withJSON(h.decide)},
	}
}

func (h proposalHandlers) seesTask(c *call, id string) bool {
	_, _, err := h.Tasks.Find(id, c.sees)
	return err == nil
}

// list sends the proposals that wait for a person or to be sent or, with last, the latest in any state.
func (h proposalHandlers) list(c *call) (any, error) {
	list := h.Proposals.Unsettled
	if c.last() > 0 {
		list = func() ([]*approval.Entry, error) { return h.Proposals.Latest(c.last()) }
	}
	entries, err := list()
	if err != nil {
		return nil, err
	}
	// One at a time, since each may have a large preview.
	c.SetType("application/json")
	out, separator := bufio.NewWriter(c), ""
	_, _ = out.WriteString("[")
	for _, e := range entries {
		if whole, err := h.Proposals.Get(e.ID); err == nil && h.seesTask(c, e.Task) {
			_, _ = out.WriteString(separator)
			if err := json.NewEncoder(out).Encode(whole.Proposal); err != nil {
				return nil, err
			}
			separator = ","
		}
	}
	_, _ = out.WriteString("]\n")
	return nil, out.Flush()
}

func (h proposalHandlers) find(c *call) (*approval.Entry, error) {
	id := c.Path("proposal")
	e, err := h.Proposals.Get(id)
	if err == nil && !h.seesTask(c, e.Task) {
		err = fmt.Errorf("proposal %s: %w", id, store.ErrNotFound)
	}
	return e, err
}

func (h proposalHandlers) show(c *call) (any, error) {
	e, err := h.find(c)
	if err != nil {
		return nil, err
	}
	return e.Proposal, nil
}

func (h proposalHandlers) body(c *call) (any, error) {
	e, err := h.find(c)
	if err != nil {
		return nil, err
	}
	return c.sendFile(h.Proposals.Body(e))
}

func (h proposalHandlers) attachment(c *call) (any, error) {
	e, err := h.find(c)
	if err != nil {
		return nil, err
	}
	return c.sendFile(h.Proposals.Attachment(e, c.Path("name")))
}

// decide answers, after the last approval, with what came of the first try to send.
func (h proposalHandlers) decide(c *call, decision api.Decision) (any, error) {
	const maxReason, sendTimeout = 2048, 15 * time.Second
	if len(decision.Reason) > maxReason {
		return nil, errkind.Invalid(fmt.Errorf("the reason is longer than %d bytes", maxReason))
	}
	decided, err := h.count(c, decision)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.Context(), sendTimeout)
	defer cancel()
	if e, _ := h.Proposals.Await(ctx, decided.ID, func(e *approval.Entry) bool {
		return e.State != api.Approved || e.Opaque || e.Reason != "" || c.Query("wait") == "0"
	}); e != nil {
		decided = e
	}
	return decided.Proposal, nil
}

// sendFile answers with a file that a task wrote, unless it could not be opened.
func (c *call) sendFile(body *os.File, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	c.SetType("application/octet-stream")
	c.Streaming = true
	_, err = io.Copy(c, body)
	return nil, err
}
