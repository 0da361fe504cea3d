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
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/store"
)

func approvalRoutes() []route {
	return []route{
		{"GET /v1/proposals", anyRole, (*call).listProposals},
		{"GET /v1/proposals/{proposal}", anyRole, (*call).showProposal},
		{"GET /v1/proposals/{proposal}/body", anyRole, (*call).proposalBody},
		{"GET /v1/proposals/{proposal}/attachments/{name}", anyRole, (*call).proposalAttachment},
		{"POST /v1/decisions", roleApprove, with((*call).decide)},
	}
}

func (c *call) seesTask(id string) bool {
	_, _, err := c.Node.Find(id, c.sees)
	return err == nil
}

// listProposals lists those that wait for a person or to be sent or, with last, the latest in any state.
func (c *call) listProposals() (any, error) {
	list := c.Node.Proposals.Unsettled
	if c.last() > 0 {
		list = func() ([]*approval.Entry, error) { return c.Node.Proposals.Latest(c.last()) }
	}
	entries, err := list()
	if err != nil {
		return nil, err
	}
	// One at a time, since each may have a large preview.
	c.w.Header().Set("Content-Type", "application/json")
	out, separator := bufio.NewWriter(c), ""
	_, _ = out.WriteString("[")
	for _, e := range entries {
		if whole, err := c.Node.Proposals.Get(e.ID); err == nil && c.seesTask(e.Task) {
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

func (c *call) proposal() (*approval.Entry, error) {
	id := c.r.PathValue("proposal")
	e, err := c.Node.Proposals.Get(id)
	if err == nil && !c.seesTask(e.Task) {
		err = fmt.Errorf("proposal %s: %w", id, store.ErrNotFound)
	}
	return e, err
}

func (c *call) showProposal() (any, error) {
	e, err := c.proposal()
	if err != nil {
		return nil, err
	}
	return e.Proposal, nil
}

func (c *call) proposalBody() (any, error) {
	e, err := c.proposal()
	if err != nil {
		return nil, err
	}
	return c.sendTaskFile(c.Node.Proposals.Body(e))
}

func (c *call) proposalAttachment() (any, error) {
	e, err := c.proposal()
	if err != nil {
		return nil, err
	}
	return c.sendTaskFile(c.Node.Proposals.Attachment(e, c.r.PathValue("name")))
}

// sendTaskFile answers with a file that a task wrote, unless it could not be opened.
func (c *call) sendTaskFile(body *os.File, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.started = true
	_, err = io.Copy(c, body)
	return nil, err
}

// decide answers, after the last approval, with what came of the first try to send.
func (c *call) decide(decision api.Decision) (any, error) {
	const maxReason, patience = 2048, 15 * time.Second
	if len(decision.Reason) > maxReason {
		return nil, node.Invalid(fmt.Errorf("the reason is longer than %d bytes", maxReason))
	}
	decided, err := c.Node.Proposals.Decide(decision, c.Name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx(), patience)
	defer cancel()
	if e, _ := c.Node.Proposals.Await(ctx, decided.ID, func(e *approval.Entry) bool {
		return e.State != api.Approved || e.Opaque || e.Reason != "" || c.r.URL.Query().Get("wait") == "0"
	}); e != nil {
		decided = e
	}
	return decided.Proposal, nil
}
