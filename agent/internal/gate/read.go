package gate

import (
	"errors"
	"net/http"

	"github.com/hutch/hutch/internal/audit"
)

// read sends a request at once, and audits it.
func (c *call) read() *http.Response {
	a, err := c.gate.authorize(c.ctx, c.cfg, c.task, c.request, c.verdict.Secret)
	if err != nil {
		return c.fail(err)
	}
	if refusal := c.unsign(a.credential); refusal != nil {
		return refusal
	}
	if refusal := c.checkRate(); refusal != nil {
		return refusal
	}
	undoAskingForUsage := c.askForUsage()
	if signs(a.credential) {
		if a.bodySum, err = c.sumBody(); err != nil {
			return c.fail(err)
		}
	}
	out, err := a.outgoing(c.ctx, c.body, c.length)
	if err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	reply := c.sendRead(a, out)
	undoAskingForUsage(reply)
	return reply
}

func (c *call) sendRead(a *access, out *http.Request) *http.Response {
	record := c.record(audit.Request)
	meter, err := c.gate.meter(c.ctx, c.task, c.verdict, record)
	if err != nil {
		return c.refuseUnmetered(err)
	}
	recorded, err := c.gate.DB.Begin(c.ctx, record, c.cfg.Audit.Strict)
	if err != nil {
		meter.release()
		return c.refuse(http.StatusServiceUnavailable, err)
	}
	log := a.logReply(recorded.FollowUp)
	reply, err := meter.exchange(out, func(out *http.Request) (*http.Response, error) { return c.gate.send(a, out) })
	if errors.As(err, &forbidden{}) {
		refusal := c.refusalRecord(http.StatusForbidden, err)
		recorded.Finish(refusal)
		return c.explain(refusal.Status, "refused", refusal.Detail, "")
	}
	if err != nil {
		code := "unreachable"
		if errors.As(err, new(*withheld)) {
			code = codeWithheld
		}
		reply, record.Detail = c.explain(http.StatusBadGateway, code, err.Error(), ""), err.Error()
	}
	record.Status = reply.StatusCode
	recorded.Finish(log.complete(record))
	reply.Body = &loggedBody{ReadCloser: reply.Body, client: c.ctx, head: record, write: recorded.FollowUp}
	return reply
}
