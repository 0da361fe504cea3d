package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/vm/channel"
)

// The parts of a multipart upload stay on the node, and its completion is proposed as one PUT.
// So one approval covers it, the approver sees the content, and nothing leaves before that.

// upload answers a step of a multipart upload. It returns nil for any other request, and for an upload that the node does not sign.
func (c *call) upload(intro channel.Request) *http.Response {
	step, u := s3.StepOf(c.method, c.request.Path, c.request.Query)
	if step == s3.NoStep || awsScope(c.request).Service != "s3" {
		return nil
	}
	if step == s3.Complete {
		return c.completeUpload(u, intro)
	}
	put := *c.request
	put.Method, put.Query = http.MethodPut, ""
	verdict := c.task.judge(c.cfg, &put)
	if verdict.Class != grant.Write || verdict.Secret == "" {
		return nil
	}
	credential, err := c.gate.credential(c.ctx, c.cfg, c.task, &put, verdict.Secret)
	if _, signed := put.AWSScope(); err != nil && signed {
		return c.fail(err)
	}
	if !signs(credential) {
		return nil
	}
	c.verdict = verdict
	if refusal := c.unsign(credential); refusal != nil {
		return refusal
	}
	c.url = put.URL()
	switch step {
	case s3.Create:
		return c.heldStep("a multipart upload begins", http.StatusOK, http.Header{}, s3.Begin(c.request.Header))
	case s3.Abort:
		c.gate.Parts(c.task.ID).Drop(u)
		return c.heldStep("a multipart upload is aborted", http.StatusNoContent, http.Header{}, nil)
	}
	return c.holdPart(u, intro)
}

func (c *call) holdPart(u s3.Upload, intro channel.Request) *http.Response {
	switch {
	case intro.BodyLost:
		return c.refuse(http.StatusBadGateway, ErrCutOff)
	case c.request.Header["X-Amz-Copy-Source"] != nil:
		return c.refuse(http.StatusBadRequest, errors.New("a copy cannot be made in parts (use copy-object, or raise the client's multipart_threshold)"))
	}
	content := space.Metered(c.body, c.task.Space.Meter(space.Half, 0))
	tag, err := c.gate.Parts(c.task.ID).Add(u, content, c.cfg.Limits.WriteBody)
	if errors.Is(err, s3.ErrTooLarge) {
		return c.refuse(http.StatusRequestEntityTooLarge, err)
	}
	if err != nil {
		return c.fail(fmt.Errorf("store the part: %w", err))
	}
	header := http.Header{"Etag": {`"` + tag + `"`}}
	for name, values := range c.request.Header {
		if strings.HasPrefix(name, "X-Amz-Checksum-") { // clients list these when they complete
			header[name] = values
		}
	}
	return c.heldStep("a part of a multipart upload is stored", http.StatusOK, header, nil)
}

func (c *call) heldStep(what string, status int, header http.Header, body []byte) *http.Response {
	record := c.record(audit.Upload)
	record.Status, record.Detail = status, what+", and nothing is sent"
	c.audit(record)
	header.Set(ownHeader, "held")
	return xmlReply(status, header, body)
}

func xmlReply(status int, header http.Header, body []byte) *http.Response {
	header.Set("Content-Type", "application/xml")
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}

func (c *call) completeUpload(u s3.Upload, intro channel.Request) *http.Response {
	header, err := u.PutHeader(c.request.Header)
	if err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	put, err := grant.Canonical(http.MethodPut, c.request.Origin()+c.request.Path, header)
	if err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	parts := c.gate.Parts(c.task.ID)
	c.request, c.method, c.url = put, put.Method, put.URL()
	reply := c.answerAgain(intro)
	if reply == nil {
		reply = c.proposeParts(parts, u)
	}
	mayRetry := c.ctx.Err() != nil || reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode >= http.StatusInternalServerError
	if !mayRetry {
		parts.Drop(u)
	}
	if reply.StatusCode != http.StatusOK || reply.Header.Get(ownHeader) != "" {
		return reply
	}
	reply.Body.Close()
	return xmlReply(http.StatusOK, reply.Header, s3.Completed(c.url, reply.Header.Get("Etag")))
}

func (c *call) proposeParts(parts s3.Parts, u s3.Upload) *http.Response {
	tags, err := s3.ReadCompletion(c.body)
	if err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	content, size, err := parts.Join(u, tags)
	if err != nil {
		return c.refuse(http.StatusBadRequest, err)
	}
	defer content.Close()
	c.body, c.length = content, size
	if refusal := c.judge(); refusal != nil {
		return refusal
	}
	if c.verdict.Class != grant.Write {
		return c.refuse(http.StatusBadRequest, s3.ErrNoUpload)
	}
	return c.write()
}
