package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/spending"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/units"
)

// writeTimeout bounds a write from its first byte to the last of its reply.
const writeTimeout = time.Hour

// Prepare implements approval.Sender. The write is judged again, by today's
// policy, and one with a previewed effect is previewed again.
func (g *Gate) Prepare(ctx context.Context, e *approval.Entry, body *io.SectionReader) (approval.Delivery, error) {
	cfg, err := g.Config()
	if err != nil {
		return nil, err
	}
	task, err := g.LookupTask(e.Task)
	if err != nil {
		return nil, err
	}
	request, verdict, err := task.judgeStored(cfg, e, body)
	if err != nil {
		return nil, err
	}
	if err := recheckBounds(e, verdict, body); err != nil {
		return nil, err
	}
	if change := reconsider(e, verdict); change != nil {
		return nil, change
	}
	if request.Scheme == grant.MQTT {
		return g.preparePublish(ctx, cfg, request, body)
	}
	a, err := g.authorize(ctx, cfg, task, request, e.Secret)
	if err != nil {
		return nil, err
	}
	if request.Scheme == grant.Postgres {
		return g.prepareTransaction(ctx, task, a, e, body)
	}
	if e.Effect != "" && !e.ApprovedByAuto() { // bounds approve a request, whatever its effect
		now, err := g.preview(ctx, a, verdict, e, body)
		if err != nil {
			return nil, fmt.Errorf("preview it again: %w", err)
		}
		if now.Effect != e.Effect {
			return nil, &approval.Reconsider{
				State: api.Stale, Reason: "its effect has changed since it was shown", Preview: now.Text, Effect: now.Effect,
			}
		}
	}
	return g.prepareRequest(ctx, task, a, verdict, e, body)
}

func (g *Gate) prepareRequest(
	ctx context.Context, t *Task, a *access, v grant.Verdict, e *approval.Entry, body *io.SectionReader,
) (_ approval.Delivery, err error) {
	if signs(a.credential) {
		if a.bodySum, err = sumOf(io.NewSectionReader(body, 0, body.Size())); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	d := &delivery{gate: g, access: a, cancel: cancel, space: t.Space}
	d.record = audit.Record{Task: e.Task, Proposal: e.ID, Method: e.Method, URL: e.URL, Secret: e.Secret}
	if d.request, err = a.outgoing(ctx, body, body.Size()); err == nil {
		d.meter, err = g.meter(ctx, t, v, d.record)
	}
	if err == nil {
		d.conn, err = g.freshConnection(ctx, a)
	}
	if err == nil {
		return d, nil
	}
	d.Close()
	if spent, ok := errors.AsType[*spending.SpentError](err); ok && spent.Wait == 0 {
		return nil, &approval.Reconsider{State: api.Denied, Reason: spent.Error()}
	}
	return nil, err
}

// judgeStored judges a stored write by today's policy.
func (t *Task) judgeStored(cfg *config.Config, e *approval.Entry, body *io.SectionReader) (request *grant.Request, _ grant.Verdict, err error) {
	if request, err = storedRequest(e); err != nil {
		return nil, grant.Verdict{}, &approval.Reconsider{State: api.Denied, Reason: "it is no longer allowed: " + err.Error()}
	}
	if t.needsBody(cfg, request) {
		if _, err := inspect(request, io.NewSectionReader(body, 0, body.Size())); err != nil {
			return nil, grant.Verdict{}, err
		}
		request.Whole = body
	}
	return request, t.judge(cfg, request), nil
}

func storedRequest(e *approval.Entry) (*grant.Request, error) {
	if address, ok := strings.CutPrefix(e.URL, "tcp://"); ok {
		host, port, err := grant.SplitHost(address)
		if err != nil {
			return nil, err
		}
		return grant.Connection(host, port)
	}
	header := e.Header
	if e.Opaque {
		header = header.Clone()
		header.Set("Connection", "Upgrade")
	}
	return grant.Canonical(e.Method, e.URL, header)
}

// reconsider returns what a new verdict changes about an approval, or nil if the approval still holds.
func reconsider(e *approval.Entry, v grant.Verdict) *approval.Reconsider {
	switch {
	case v.Class == grant.Deny:
		return &approval.Reconsider{State: api.Denied, Reason: "it is no longer allowed: " + v.Reason}
	case v.Secret != e.Secret:
		return &approval.Reconsider{State: api.Denied, Reason: "its grant now gives another secret"}
	case v.Class == grant.Write && v.Approvers > e.Approvals():
		return &approval.Reconsider{State: api.Pending, Approvers: v.Approvers, Reason: fmt.Sprint("the policy now asks for approvers: ", v.Approvers)}
	case v.Expire > 0 && (!e.StrictExpiry || v.Expire < e.Lifetime()):
		return &approval.Reconsider{State: api.Approved, Expire: v.Expire}
	}
	return nil
}

// freshConnection opens a connection for one request. A pooled transport may repeat a request by itself, which a write must never be.
func (g *Gate) freshConnection(ctx context.Context, a *access) (*http.ClientConn, error) {
	transport, err := g.upstreams.transport(a)
	if err != nil {
		return nil, err
	}
	conn, err := transport.NewClientConn(ctx, a.request.Scheme, net.JoinHostPort(a.request.Host, strconv.Itoa(a.request.Port)))
	if err != nil {
		return nil, a.addRemedy(err)
	}
	return conn, nil
}

type delivery struct {
	gate    *Gate
	access  *access
	conn    *http.ClientConn
	meter   *tokenMeter
	request *http.Request
	cancel  context.CancelFunc
	space   *space.Account
	record  audit.Record // for what is found in the reply
}

func (d *delivery) Send() (*http.Response, error) {
	log := d.access.logReply(d.gate.DB.Queue)
	reply, err := d.meter.exchange(d.request, func(out *http.Request) (*http.Response, error) { return d.gate.exchange(d.access, d.conn, out) })
	if unsearchable, ok := errors.AsType[*withheld](err); ok {
		return unsearchable.toRecord(d.record.Proposal), nil
	}
	if err != nil {
		return nil, err
	}
	d.record.Status = reply.StatusCode
	log.follow(d.record)
	// The write is done, so a short reply is kept even if the task has used up its share.
	stored := readCloser{space.Metered(reply.Body, d.space.Meter(space.Half, space.Step)), reply.Body}
	reply.Body = &boundedBody{ReadCloser: stored, limit: d.access.cfg.Limits.Reply}
	return reply, nil
}

func (d *delivery) Close() {
	d.cancel()
	d.meter.release() // if it was sent, it has been charged
	if d.conn != nil {
		d.conn.Close()
	}
}

type boundedBody struct {
	io.ReadCloser
	limit, read units.Size
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += units.Size(n)
	if b.read > b.limit {
		return 0, fmt.Errorf("it is larger than %v (limits.reply in hutch.yaml)", b.limit)
	}
	return n, err
}
