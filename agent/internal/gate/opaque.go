package gate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/vm/channel"
)

func (s *Session) serveTCP(stream *channel.Stream, open int) error {
	var endpoint channel.Endpoint
	if err := stream.Receive(&endpoint); err != nil {
		return err
	}
	c := s.newCall(stream, http.MethodConnect, fmt.Sprintf("tcp://%s:%d", endpoint.Host, endpoint.Port))
	upstream, refusal := c.dialTCP(endpoint, open)
	if refusal != nil {
		why, _ := io.ReadAll(refusal.Body)
		return errors.New(string(why))
	}
	defer upstream.Close()
	err := stream.Send(struct{}{})
	upstream.splice(stream) // if the guest has left, this only audits the connection
	return err
}

func (c *call) dialTCP(endpoint channel.Endpoint, open int) (*connection, *http.Response) {
	if refusal := c.admit(open); refusal != nil {
		return nil, refusal
	}
	var err error
	if c.request, err = grant.Connection(endpoint.Host, endpoint.Port); err != nil {
		return nil, c.refuse(http.StatusBadRequest, err)
	}
	c.url = c.request.URL()
	if refusal := c.judge(); refusal != nil {
		return nil, refusal
	}
	id, refusal := c.claim(c.draft(0, nil))
	if refusal != nil {
		return nil, refusal
	}
	conn, err := c.gate.upstreams.currentNetwork().dial(c.ctx, c.cfg, c.request.Host, c.request.Port)
	if err != nil {
		return nil, c.unreachable(id, err)
	}
	return &connection{ReadWriteCloser: conn, content: conn, call: c, proposal: id}, nil
}

// serveUnspoken refuses a client that speaks only a protocol which the gate cannot judge. The stream's error says why.
func (s *Session) serveUnspoken(stream *channel.Stream, open int) error {
	var asked channel.Unspoken
	if err := stream.Receive(&asked); err != nil {
		return err
	}
	c := s.newCall(stream, http.MethodConnect, fmt.Sprintf("tcp://%s:%d", asked.Host, asked.Port))
	request, err := grant.Connection(asked.Host, asked.Port)
	if err != nil {
		c.refuse(http.StatusBadRequest, err).Body.Close()
		return err
	}
	protocol := fmt.Sprintf("%.40q", asked.Protocol)
	if asked.Protocol == channel.HTTP2 {
		protocol = "HTTP/2, as gRPC does"
	}
	line := grant.Rule{TCP: request.Authority()}
	why := fmt.Errorf("the client speaks only %s, and hutch judges HTTP/1.1 "+
		"(use the service's REST or gRPC-Web API, or grant %q, which is not inspected and adds no secret)",
		protocol, line)
	if refusal := c.admit(open); refusal != nil {
		refusal.Body.Close()
		return why
	}
	c.host.Refused(api.Refusal{Grant: line})
	c.refuse(http.StatusHTTPVersionNotSupported, why).Body.Close()
	return why
}

// upgrade asks for a WebSocket, or another protocol that starts as HTTP.
func (c *call) upgrade(draft *approval.Entry) *http.Response {
	id, refusal := c.claim(draft)
	if refusal != nil {
		return refusal
	}
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, c.verdict.Secret)
	if err != nil {
		return c.unreachable(id, err)
	}
	out, err := a.outgoing(c.ctx, nil, 0)
	if err != nil {
		return c.unreachable(id, err)
	}
	conn, err := c.gate.freshConnection(c.ctx, a)
	if err != nil {
		return c.unreachable(id, err)
	}
	context.AfterFunc(c.ctx, func() { conn.Close() })
	record := c.record(audit.Reply)
	record.Proposal = id
	a.logReply(c.audit).follow(record)
	reply, err := c.gate.exchange(a, conn, out)
	if err != nil {
		return c.unreachable(id, err)
	}
	upgraded, ok := reply.Body.(io.ReadWriteCloser)
	if !ok {
		c.recordConnection(id, reply.StatusCode, 0, 0, "the upstream did not upgrade")
		return reply
	}
	const keystroke = 3
	reply.Body = &connection{ReadWriteCloser: upgraded, content: a.blanker.Reader(upgraded, keystroke), call: c, proposal: id, status: reply.StatusCode}
	return reply
}

// claim proposes an opaque connection, waits for its approval, and uses that up. Each approval opens one connection.
func (c *call) claim(draft *approval.Entry) (id string, _ *http.Response) {
	votes, refusal := c.closePlanBefore(draft)
	if refusal != nil {
		return "", refusal
	}
	for {
		mine := *draft
		mine.Votes, votes = votes, nil
		e, refusal := c.propose(&mine, nil)
		if refusal != nil {
			return "", refusal
		}
		e, err := c.await(e.ID)
		if err = cmp.Or(err, context.Cause(c.ctx)); err != nil {
			return "", c.explain(http.StatusServiceUnavailable, "interrupted", err.Error(), "")
		}
		if e.State != api.Approved && e.State != api.Sent {
			return "", c.outcome(e.ID)
		}
		if err = c.claimApproved(e); err == nil {
			c.markAnswered(e)
			return e.ID, nil
		}
		if !approval.Overtaken(err) { // if it was overtaken, another connection used the approval, so this one asks again
			return "", c.fail(err)
		}
	}
}

func (c *call) claimApproved(e *approval.Entry) (err error) {
	if c.cfg, err = c.gate.Config(); err != nil {
		return err
	}
	if change := reconsider(e, c.task.judge(c.cfg, c.request)); change != nil {
		if err := c.gate.Proposals.Reconsider(e.ID, change); err != nil {
			return err
		}
	}
	return c.gate.Proposals.Claim(e)
}

func (c *call) unreachable(proposal string, err error) *http.Response {
	c.recordConnection(proposal, http.StatusBadGateway, 0, 0, err.Error())
	return c.explain(http.StatusBadGateway, "unreachable", err.Error(), proposal)
}

func (c *call) recordConnection(proposal string, status int, sent, received int64, detail string) {
	record := c.record(audit.Connection)
	record.Proposal, record.Status, record.Sent, record.Received, record.Detail = proposal, status, &sent, &received, detail
	c.audit(record)
}

// connection is an approved, opaque way to an upstream.
type connection struct {
	io.ReadWriteCloser
	content  io.Reader
	call     *call
	proposal string
	status   int
}

func (c *connection) Read(p []byte) (int, error) { return c.content.Read(p) }

// CloseWrite passes on a half close, where the upstream's connection has one.
func (c *connection) CloseWrite() error {
	if half, ok := c.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

func (c *connection) splice(guest io.ReadWriteCloser) {
	// Once the guest has left, its last data gets a moment to be passed on. Then even a silent upstream is closed.
	const linger = time.Second
	context.AfterFunc(c.call.ctx, func() { time.AfterFunc(linger, func() { c.Close() }) })
	sent, received := channel.Splice(guest, c)
	c.call.recordConnection(c.proposal, c.status, sent, received, "")
}

// buffered is a stream whose start has been read ahead.
type buffered struct {
	*channel.Stream
	reader *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.reader.Read(p) }
