package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

// selfCall is one request to self.hutch.
type selfCall struct {
	*run
	gate.ServiceCall
	ctx context.Context
	cfg *config.Config
	id  string // from the path
}

// streamed is an answer that is not JSON.
type streamed func(io.Writer) error

type selfRoute struct {
	pattern string
	answer  func(*selfCall) (any, error)
}

func selfRoutes() []selfRoute {
	return []selfRoute{
		{"GET /", (*selfCall).describe},
		{"GET /grants", func(c *selfCall) (any, error) { return c.grants(), nil }},
		{"GET /proposals", (*selfCall).proposals},
		{"GET /proposals/*", (*selfCall).proposal},
		{"POST /parse", (*selfCall).parse},
		{"GET /children", (*selfCall).children},
		{"POST /children", (*selfCall).startChild},
		{"GET /children/*", (*selfCall).child},
		{"DELETE /children/*", (*selfCall).cancelChild},
		{"GET /children/*/stdout", (*selfCall).childOutput},
		{"GET /children/*/stderr", (*selfCall).childOutput},
		{"GET /children/*/outputs", (*selfCall).childOutput},
	}
}

// serveSelf tells a task about itself, and runs its children.
func (r *run) serveSelf(ctx context.Context, call gate.ServiceCall) *http.Response {
	answer, err := (&selfCall{run: r, ServiceCall: call, ctx: ctx}).route()
	reply := &http.Response{StatusCode: selfStatus(err), Header: http.Header{"Content-Type": {"application/json"}}}
	entry := audit.Record{
		Kind: audit.Self, Task: r.id, Status: reply.StatusCode,
		Method: text.Clip(call.HTTP.Method, 32), URL: text.Clip("http://"+channel.SelfHost+call.HTTP.URL.RequestURI(), 512),
	}
	if err != nil {
		entry.Detail = text.Clip(err.Error(), 1024)
		answer = map[string]string{"error": "refused", "message": "hutch: " + entry.Detail}
	}
	if ctx.Err() == nil { // a wait that parking cut off is asked again
		r.node.DB.Queue(entry)
		if r.node.Settings().Audit.Strict {
			_ = r.node.DB.Flush() // it stays queued, and the next call is refused
		}
	}
	if write, ok := answer.(streamed); ok {
		body, pipe := io.Pipe()
		go func() { pipe.CloseWithError(write(pipe)) }()
		reply.Header.Set("Content-Type", "application/octet-stream")
		reply.Body, reply.ContentLength = body, -1
		return reply
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(answer)
	reply.Body, reply.ContentLength = io.NopCloser(&body), int64(body.Len())
	return reply
}

func selfStatus(err error) int {
	switch {
	case errors.Is(err, errSpent), errors.Is(err, errImageRefused):
		return http.StatusForbidden
	case errors.Is(err, errCutOff):
		return http.StatusBadGateway
	}
	return StatusOf(err)
}

func (c *selfCall) route() (_ any, err error) {
	if c.cfg, err = c.node.Config.Current(); err != nil {
		return nil, errors.New("the node's hutch.yaml has an error (see hutch status)")
	}
	asked := path.Clean("/" + c.HTTP.URL.Path)
	if parts := strings.Split(asked, "/"); len(parts) > 2 {
		c.id = parts[2]
	}
	var known []string
	for _, route := range selfRoutes() {
		if matched, _ := path.Match(route.pattern, c.HTTP.Method+" "+asked); matched {
			return route.answer(c)
		}
		known = append(known, strings.Replace(route.pattern, "*", "ID", 1))
	}
	return nil, fmt.Errorf("%w: there are only %s", store.ErrNotFound, strings.Join(known, ", "))
}

func (c *selfCall) grants() []grant.Rule { return append([]grant.Rule{}, c.Task().Grants.Rules()...) }

func (c *selfCall) describe() (any, error) {
	r := c.node.snapshot(c.job)
	self := api.Self{ID: r.ID, Name: r.Name, Lineage: r.Lineage, Grants: c.grants(), AncestorGrants: [][]grant.Rule{}}
	for _, b := range r.Bounds {
		self.AncestorGrants = append(self.AncestorGrants, append([]grant.Rule{}, b.Grants...))
	}
	var err error
	self.Allowance, err = c.node.allowance(c.cfg, &r)
	return self, err
}

// outcome is a proposal as its task sees it. A preview can show what the task may not read.
type outcome struct {
	api.EarlierWrite
	Task    string    `json:"task"`
	Reason  string    `json:"reason,omitempty"`
	Expires time.Time `json:"expires"`
}

func outcomeOf(p *api.Proposal) outcome {
	return outcome{api.EarlierWrite{ID: p.ID, Method: p.Method, URL: p.URL, State: p.State, Status: p.Status}, p.Task, p.Reason, p.Expires}
}

func (c *selfCall) proposals() (any, error) {
	proposals, err := c.node.ProposalsUnder(c.run.id)
	outcomes := []outcome{}
	for i := range proposals {
		outcomes = append(outcomes, outcomeOf(&proposals[i]))
	}
	return outcomes, err
}

func (c *selfCall) proposal() (any, error) {
	e, err := c.node.Proposals.Get(c.id)
	if err != nil || e.ID != c.id || !c.node.under(e.Task, c.run.id) {
		return nil, fmt.Errorf("this task's proposal %s: %w", c.id, store.ErrNotFound)
	}
	return outcomeOf(&e.Proposal), nil
}
