package gate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/vm/channel"
)

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// ErrCutOff answers a request whose body was lost with the VM that sent it.
var ErrCutOff = errors.New("a restore of the VM cut this request off: send it again")

// call is one request or connection on its way through the gate.
type call struct {
	*Session
	ctx  context.Context
	task *Task
	cfg  *config.Config

	method, url string // as the guest gave them, until they are canonical
	request     *grant.Request
	verdict     grant.Verdict
	id          uint64 // the guest's own
	body        io.Reader
	length      int64 // negative if unknown
	refusal     error // why it went no further
}

func (s *Session) newCall(stream *channel.Stream, method, url string) *call {
	return &call{Session: s, ctx: stream.Context(), task: s.host.Task(), method: text.Clip(method, 32), url: text.Clip(url, 2048)}
}

func (s *Session) serveHTTP(stream *channel.Stream, open int) error {
	var intro channel.Request
	if err := stream.Receive(&intro); err != nil {
		return err
	}
	head := &headLimit{stream: stream, turns: s.largeHeads}
	reader := readers.Get().(*bufio.Reader)
	reader.Reset(head)
	in, err := http.ReadRequest(reader)
	head.parsed()
	if err != nil {
		if head.exceeded() {
			err = errLargeHead
		}
		c := s.newCall(stream, "", "")
		return writeReply(stream, c.refuse(http.StatusBadRequest, err), "")
	}
	c := s.newCall(stream, in.Method, in.RequestURI)
	c.id, c.body, c.length = intro.ID, in.Body, in.ContentLength

	reply := c.explainWithheld(c.answer(intro, in, open))
	defer reply.Body.Close()
	err = writeReply(stream, reply, in.Method)
	if upgraded, ok := reply.Body.(*connection); ok {
		upgraded.splice(buffered{stream, reader}) // if the guest has left, this only audits the connection
	} else if in.Body == http.NoBody { // a transport may read a body even after its reply
		reader.Reset(nil)
		readers.Put(reader)
	}
	return err
}

func (c *call) answer(intro channel.Request, in *http.Request, open int) *http.Response {
	if refusal := c.admit(open); refusal != nil {
		return refusal
	}
	if in.URL.Hostname() == channel.ControlHost {
		return c.control(in, intro)
	}
	if serve := c.service(in.URL.Hostname()); serve != nil {
		return serve(c.ctx, ServiceCall{intro, in, c.waitSince})
	}
	var err error
	if c.request, err = grant.Canonical(in.Method, in.RequestURI, in.Header); err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	c.method, c.url = c.request.Method, c.request.URL()
	if c.request.Scheme == grant.Postgres {
		return c.refuse(http.StatusBadRequest, errors.New("a database is not reached over HTTP (connect with a PostgreSQL client)"))
	}
	if reply := c.upload(intro); reply != nil {
		return reply
	}
	if reply := c.answerAgain(intro); reply != nil {
		return reply
	}
	if c.task.needsBody(c.cfg, c.request) {
		err := c.inspectLimited()
		if errors.As(err, &unavailable{}) {
			return c.fail(err)
		}
		if err != nil {
			return c.refuse(http.StatusBadRequest, err)
		}
	}
	if refusal := c.judge(); refusal != nil {
		return refusal
	}
	if c.verdict.Class == grant.Write {
		return c.write()
	}
	return c.readRehearsed()
}

// answerAgain answers a request that a restore has cut off, unless it is to be served as a new one.
func (c *call) answerAgain(intro channel.Request) *http.Response {
	if intro.Again {
		if id := c.proposalFor(c.id); c.request.Upgrade == "" && c.ownProposal(id) != nil {
			return c.outcome(id)
		}
		if reply := c.rehearsedBefore(); reply != nil {
			return reply
		}
	}
	if intro.BodyLost || intro.Again && c.task.InspectOnly {
		return c.refuse(http.StatusBadGateway, ErrCutOff)
	}
	return nil
}

// admit refuses what cannot be judged or audited.
func (c *call) admit(open int) *http.Response {
	var err error
	if c.cfg, err = c.gate.Config(); err != nil {
		return c.refuse(http.StatusServiceUnavailable, errors.New("the node's hutch.yaml has an error, so nothing is allowed (see hutch status)"))
	}
	if err := c.gate.DB.Admit(c.ctx); err != nil {
		return c.refuse(http.StatusServiceUnavailable, err)
	}
	if open > c.cfg.Limits.Streams {
		return c.refuse(http.StatusTooManyRequests, fmt.Errorf("the task has more than %d open streams (limits.streams in hutch.yaml)", c.cfg.Limits.Streams))
	}
	return nil
}

// judge sets the verdict, and returns the refusal if it is one.
func (c *call) judge() *http.Response {
	c.verdict = c.task.judge(c.cfg, c.request)
	c.request.Body, c.request.Whole = nil, nil
	if c.verdict.Class != grant.Deny {
		c.url = c.request.SentURL()
		return nil
	}
	if c.verdict.Suggest != nil {
		c.suggestSecret()
		c.host.Refused(api.Refusal{Grant: *c.verdict.Suggest, OrRead: c.verdict.OrRead, Policy: c.verdict.ByPolicy})
	}
	status := http.StatusForbidden
	if c.verdict.Malformed {
		status = http.StatusBadRequest
	}
	return c.refuse(status, errors.New(c.verdict.Reason))
}

func (c *call) record(kind audit.Kind) audit.Record {
	v := c.verdict
	record := audit.Record{Kind: kind, Task: c.task.ID, Method: c.method, URL: c.url, Verdict: string(v.Class), Rule: v.Rule, Secret: v.Secret}
	if c.request != nil {
		record.Upgrade = c.request.Upgrade
	}
	if v.Class == grant.Deny && !v.Malformed {
		record.RefusedBy = audit.ByGrants
		if v.ByPolicy {
			record.RefusedBy = audit.ByPolicy
		}
	}
	return record
}

// audit records what has happened, at once if the log is strict.
func (c *call) audit(record audit.Record) {
	c.gate.DB.Queue(record)
	if c.cfg != nil && c.cfg.Audit.Strict {
		_ = c.gate.DB.Flush() // it stays queued, and the next call is refused
	}
}
