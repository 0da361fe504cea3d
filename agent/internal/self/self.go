// Package self answers a task's requests to self.hutch: it tells the task about itself, and runs its children.
package self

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

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/events"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/queue"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

// Service is safe for concurrent use.
type Service struct {
	Config    *config.File
	DB        *audit.DB
	Tasks     *taskstore.Store
	Proposals *approval.Store
	Secrets   *secret.Store
	Events    *events.Feed
	Queue     *queue.Queue
	Runner    *runner.Runner
}

// For returns what answers the requests of one run.
func (s *Service) For(guest runner.Guest) gate.Service {
	describing := make(chan struct{}, 1)
	return func(ctx context.Context, request gate.ServiceCall) *http.Response {
		return (&call{Service: s, ServiceCall: request, ctx: ctx, guest: guest, task: guest.Handle(), describing: describing}).serve()
	}
}

// call is one request.
type call struct {
	*Service
	gate.ServiceCall
	ctx        context.Context
	guest      runner.Guest
	task       *taskstore.Handle
	describing chan struct{} // the run's token for having a task's description in memory
	cfg        *config.Config
	id         string // from the path
}

// streamed is an answer that is not JSON.
type streamed func(io.Writer) error

type route struct {
	pattern string
	answer  func(*call) (any, error)
}

func routes() []route {
	return []route{
		{"GET /", (*call).describe},
		{"GET /grants", func(c *call) (any, error) { return c.grants(), nil }},
		{"GET /proposals", (*call).proposals},
		{"GET /proposals/*", (*call).proposal},
		{"POST /parse", (*call).parse},
		{"GET /children", (*call).children},
		{"POST /children", (*call).startChild},
		{"GET /children/*", (*call).child},
		{"DELETE /children/*", (*call).cancelChild},
		{"GET /children/*/stdout", (*call).childOutput},
		{"GET /children/*/stderr", (*call).childOutput},
		{"GET /children/*/outputs", (*call).childOutput},
	}
}

// serve answers the request, and audits it.
func (c *call) serve() *http.Response {
	answer, err := c.route()
	reply := &http.Response{StatusCode: selfStatus(err), Header: http.Header{"Content-Type": {"application/json"}}}
	entry := audit.Record{
		Kind: audit.Self, Task: c.task.ID, Status: reply.StatusCode,
		Method: text.Clip(c.HTTP.Method, 32), URL: text.Clip("http://"+channel.SelfHost+c.HTTP.URL.RequestURI(), 512),
	}
	if err != nil {
		entry.Detail = text.Clip(err.Error(), 1024)
		answer = map[string]string{"error": "refused", "message": "hutch: " + entry.Detail}
	}
	if c.ctx.Err() == nil { // a wait that parking cut off is asked again
		c.DB.Queue(entry)
		if c.Config.OrDefault().Audit.Strict {
			_ = c.DB.Flush() // it stays queued, and the next call is refused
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
	case errors.Is(err, errSpent), errors.Is(err, runner.ErrImageRefused):
		return http.StatusForbidden
	case errors.Is(err, gate.ErrCutOff):
		return http.StatusBadGateway
	}
	return errkind.HTTPStatus(err)
}

func (c *call) route() (_ any, err error) {
	if c.cfg, err = c.Config.Current(); err != nil {
		return nil, errors.New("the node's hutch.yaml has an error (see hutch status)")
	}
	asked := path.Clean("/" + c.HTTP.URL.Path)
	if parts := strings.Split(asked, "/"); len(parts) > 2 {
		c.id = parts[2]
	}
	var known []string
	for _, route := range routes() {
		if matched, _ := path.Match(route.pattern, c.HTTP.Method+" "+asked); matched {
			return route.answer(c)
		}
		known = append(known, strings.Replace(route.pattern, "*", "ID", 1))
	}
	return nil, fmt.Errorf("%w: there are only %s", store.ErrNotFound, strings.Join(known, ", "))
}

func (c *call) grants() []grant.Rule {
	return append([]grant.Rule{}, c.guest.Host().Task().Grants.Rules()...)
}

func (c *call) describe() (any, error) {
	r := c.task.Snapshot()
	self := api.Self{ID: r.ID, Name: r.Name, Lineage: r.Lineage, Grants: c.grants(), AncestorGrants: [][]grant.Rule{}}
	for _, b := range r.Bounds {
		self.AncestorGrants = append(self.AncestorGrants, append([]grant.Rule{}, b.Grants...))
	}
	var err error
	self.Allowance, err = c.allowance(&r)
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

func (c *call) proposals() (any, error) {
	proposals, err := c.Tasks.ProposalsUnder(c.task.ID)
	outcomes := []outcome{}
	for i := range proposals {
		outcomes = append(outcomes, outcomeOf(&proposals[i]))
	}
	return outcomes, err
}

func (c *call) proposal() (any, error) {
	e, err := c.Proposals.Get(c.id)
	if err != nil || e.ID != c.id || !c.Tasks.Under(e.Task, c.task.ID) {
		return nil, fmt.Errorf("this task's proposal %s: %w", c.id, store.ErrNotFound)
	}
	return outcomeOf(&e.Proposal), nil
}
