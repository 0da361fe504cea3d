package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/vm/channel"
)

// write turns a request into a proposal, and answers with what comes of that.
func (c *call) write() *http.Response {
	if refusal := c.unsignWrite(); refusal != nil {
		return refusal
	}
	async := takeRespondAsync(c.request.Header)
	publish := c.request.Scheme == grant.MQTT
	if publish {
		clear(c.request.Header) // MQTT carries no headers
	}
	for name, values := range c.request.Header {
		if !utf8.ValidString(strings.Join(values, " ")) { // a proposal is stored as JSON, which would change it
			return c.refuse(http.StatusBadRequest, fmt.Errorf("the header %.80s of a write is not UTF-8 (percent-encode its value)", name))
		}
	}
	body, err := c.gate.Proposals.Spool()
	if err != nil {
		return c.fail(err)
	}
	defer body.Discard()
	var stored func()
	c.body, stored = c.task.Space.Spool(c.body, space.Half)
	defer stored()
	e, refusal := c.spool(body)
	if refusal == nil && publish {
		refusal = c.checkPublish(e.BodySize)
	}
	if refusal != nil {
		return refusal
	}
	if e.Opaque {
		return c.upgrade(e)
	}
	if reply := c.rehearse(e, io.NewSectionReader(body, 0, e.BodySize), async); reply != nil {
		return reply
	}
	if e, refusal = c.propose(e, body); refusal != nil {
		return refusal
	}
	body.Discard() // if the proposal existed already, this second copy of the body must not wait with it
	stored()
	if async && !e.Ready() {
		return c.accepted(e)
	}
	c.noteAsked(c.id, e.ID)
	return c.outcome(e.ID)
}

// takeRespondAsync removes the preference, which is hutch's to honour and not the upstream's.
func takeRespondAsync(header http.Header) bool {
	all := strings.Split(strings.Join(header["Prefer"], ","), ",")
	others := slices.DeleteFunc(slices.Clone(all), func(p string) bool { return strings.EqualFold(strings.TrimSpace(p), "respond-async") })
	if len(others) == len(all) {
		return false
	}
	delete(header, "Prefer")
	if len(others) > 0 {
		header.Set("Prefer", strings.TrimSpace(strings.Join(others, ",")))
	}
	return true
}

func (c *call) spool(file *durable.File) (*approval.Entry, *http.Response) {
	limit := c.cfg.Limits.WriteBody
	hash, size := sha256.New(), c.length
	var err error
	if size > space.Step && size <= int64(limit) {
		err = c.task.Space.Check(size, space.Half)
	}
	if err == nil && size <= int64(limit) {
		size, err = io.Copy(io.MultiWriter(file, hash), io.LimitReader(c.body, int64(limit)+1))
	}
	switch {
	case err != nil:
		return nil, c.fail(fmt.Errorf("store the body: %w", err))
	case size > int64(limit):
		return nil, c.refuse(http.StatusRequestEntityTooLarge, fmt.Errorf("the body is larger than %v (limits.write_body in hutch.yaml)", limit))
	case size > 0 && c.verdict.Opaque:
		return nil, c.refuse(http.StatusBadRequest, errors.New("an upgrade cannot have a body"))
	}
	return c.draft(size, hash.Sum(nil)), nil
}

func (c *call) draft(size int64, bodySHA256 []byte) *approval.Entry {
	e := &approval.Entry{Attempt: c.task.Attempt, Proposal: api.Proposal{
		Task: c.task.ID, TaskName: c.task.Name, Node: c.cfg.Name,
		Method: c.method, URL: c.url, Header: http.Header(c.request.Header).Clone(), BodySize: size,
		Secret: c.verdict.Secret, Opaque: c.verdict.Opaque, Rule: c.verdict.Rule, Approvers: c.verdict.Approvers,
		StrictExpiry: c.verdict.Expire > 0,
	}}
	c.task.setSupersedeKeys(e, c.verdict.Supersedes)
	if c.request.Upgrade != "" {
		e.Header.Del("Sec-Websocket-Key") // it is random, so with it a retry would make a second proposal
		e.Header.Set("Upgrade", c.request.Upgrade)
	}
	e.Digest = api.WriteDigest(e.Method, e.URL, e.Header, e.Secret, bodySHA256)
	return e
}

// propose returns the proposal that this write has already made, or makes one.
func (c *call) propose(e *approval.Entry, body *durable.File) (*approval.Entry, *http.Response) {
	old, err := c.earlierProposal(e)
	switch {
	case err != nil:
		return nil, c.notProposed(err)
	case old == nil:
		return c.proposeNew(e, body)
	}
	return old, nil
}

var errTooManyWrites = fmt.Errorf("a task can make at most %d different writes", maxWrites)

// earlierProposal returns the proposal that this write has already made, or nil. It sets the write's occurrence.
func (c *call) earlierProposal(e *approval.Entry) (*approval.Entry, error) {
	for {
		var allowed bool
		if e.Occurrence, allowed = c.occurrence(e.Digest); !allowed {
			return nil, errTooManyWrites
		}
		old, err := c.gate.Proposals.Find(e.Task, e.Digest, e.Occurrence)
		if err != nil || old == nil {
			return nil, err
		}
		if over := old.State == api.Expired || old.State == api.Withdrawn || old.Opaque && old.State == api.Sent; !over {
			return old, nil
		}
		c.markAnswered(old) // so the same request now makes a new one
	}
}

func (c *call) proposeNew(e *approval.Entry, body *durable.File) (*approval.Entry, *http.Response) {
	c.setProposer(e)
	limits := approval.Limits{Task: c.cfg.Limits.Proposals, Node: c.cfg.Limits.Pending, Rates: c.task.rates(c.verdict)}
	if err := c.gate.Proposals.CheckLimits(e, limits); err != nil {
		return nil, c.notProposed(err)
	}
	// If the secret may never go to this host, the write is refused before anyone is asked.
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, e.Secret)
	if errors.As(err, &forbidden{}) {
		return nil, c.fail(err)
	}
	if refusal := c.checkRate(); refusal != nil {
		return nil, refusal
	}
	if err := c.flagRepeats(c.task, c.id, e); err != nil {
		return nil, c.fail(err)
	}
	var content *io.SectionReader
	if body != nil {
		content = io.NewSectionReader(body, 0, e.BodySize)
	}
	if err := c.gate.firstPreview(c.ctx, a, err, c.verdict, e, content); err != nil {
		return nil, c.refuse(http.StatusBadGateway, fmt.Errorf("the write cannot be previewed, so it was not proposed: %w", err))
	}
	if limits.Auto, err = autoPass(c.verdict, e, content); err != nil {
		return nil, c.fail(err)
	}
	stored, err := c.gate.Proposals.Add(e, body, c.lifetime(), limits)
	if err != nil {
		return nil, c.notProposed(err)
	}
	return stored, nil
}

func (c *call) notProposed(err error) *http.Response {
	if denial, ok := errors.AsType[*approval.DeniedError](err); ok {
		return c.refuseDenied(denial)
	}
	if over, ok := errors.AsType[*approval.RateError](err); ok {
		return c.refuseOverRate(over)
	}
	if errors.Is(err, approval.ErrTooMany) || errors.Is(err, errTooManyWrites) {
		return c.refuse(http.StatusTooManyRequests, err)
	}
	return c.fail(err)
}

func (c *call) await(id string) (*approval.Entry, error) {
	defer c.waitSince(id, time.Now())()
	return c.gate.Proposals.Await(c.ctx, id, (*approval.Entry).Ready)
}

// outcome waits for a proposal, and gives the upstream's reply or the reason that there is none.
func (c *call) outcome(id string) *http.Response {
	e, err := c.await(id)
	if err = cmp.Or(err, context.Cause(c.ctx)); err != nil { // a client that has left is not answered
		return c.explain(http.StatusServiceUnavailable, "interrupted", err.Error(), id)
	}
	if e.State == api.Unknown { // not marked as answered, so a retry finds this proposal and makes no second write
		return c.explain(http.StatusBadGateway, string(e.State), "the write may or may not have been done: "+e.Reason, id)
	}
	if e.Plan != nil {
		c.settleCloser(id)
	}
	if e.State != api.Sent || e.NextWrite() < len(e.Plan) {
		c.markAnswered(e)
		return c.explain(http.StatusForbidden, string(e.State), "the write was not sent: "+e.Reason, id)
	}
	if e.Attempt != c.task.Attempt {
		record := c.record(audit.Replay)
		record.Proposal, record.Status = id, e.Status
		c.audit(record)
	}
	c.markAnswered(e)
	if e.Reply != nil {
		if reply, err := c.gate.Proposals.Reply(c.ctx, e); err == nil {
			return reply
		}
	}
	return c.explain(http.StatusConflict, codeReplyLost, "the write was done, but its reply is lost; do not send it again", id)
}

func (c *call) accepted(e *approval.Entry) *http.Response {
	poll := "http://" + channel.ControlHost + "/proposals/" + e.ID
	reply := c.explain(http.StatusAccepted, string(e.State), "the write is "+string(e.State)+" and not yet done; poll "+poll, e.ID)
	reply.Header.Set("Location", poll)
	reply.Header.Set("Preference-Applied", "respond-async")
	reply.Header.Set("Retry-After", "5")
	return reply
}

// lifetime is how long the call's proposal may wait. No line can make that longer than the node does.
func (c *call) lifetime() time.Duration {
	usual := time.Duration(c.cfg.Approvals.Expire)
	return min(usual, cmp.Or(c.verdict.Expire, usual))
}

// setSupersedeKeys gives a proposal its supersede keys, each within the tasks that may share it.
func (t *Task) setSupersedeKeys(e *approval.Entry, keys []grant.Supersede) {
	if t.InspectOnly { // such a fork must not withdraw what its parent has proposed
		return
	}
	root := len(t.Ancestors)
	for _, key := range keys {
		// A child's lines are written by a guest, so their keys reach no further than its own tree.
		scope := "tree " + t.idOf(root)
		if t.Owner != "" && (key.Policy || key.Generation == root) {
			scope = "owner " + t.Owner
		}
		if slot := fmt.Sprintf("%q %s", scope, key.Key); !slices.Contains(e.ScopedKeys, slot) {
			e.ScopedKeys = append(e.ScopedKeys, slot)
		}
		if !slices.Contains(e.Supersede, key.Key) {
			e.Supersede = append(e.Supersede, key.Key)
		}
	}
}
