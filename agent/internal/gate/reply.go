package gate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

// explanation is the body of every reply that hutch makes itself.
type explanation struct {
	Error    string `json:"error,omitempty"`
	Message  string `json:"message"`
	Method   string `json:"method,omitempty"`
	URL      string `json:"url,omitempty"`
	Rule     string `json:"rule,omitempty"`
	Grant    string `json:"grant,omitempty"`   // the line that would allow it
	OrRead   string `json:"or_read,omitempty"` // the line for a POST that changes nothing
	AddTo    string `json:"add_to,omitempty"`  // grants or policy
	Proposal string `json:"proposal,omitempty"`

	// kubectl shows the message only of what looks like a Kubernetes Status.
	Kind       string `json:"kind,omitempty"`
	APIVersion string `json:"apiVersion,omitempty"`
	Status     string `json:"status,omitempty"`
	Code       int    `json:"code,omitempty"`

	Type string `json:"__type,omitempty"` // for AWS's JSON protocol
}

// withRemedy is for a client that shows only the message.
func (e explanation) withRemedy() string {
	if e.Grant == "" {
		return e.Message
	}
	return e.Message + "; to allow it, add to " + e.AddTo + ":\n" + e.Grant
}

func (c *call) explain(status int, code, message, proposal string) *http.Response {
	e := explanation{Error: code, Message: "hutch: " + message, Method: c.method, URL: c.url, Rule: c.verdict.Rule, Proposal: proposal}
	if line := c.verdict.Suggest; line != nil {
		e.Grant, e.AddTo = strings.TrimSpace(line.YAML()), "grants"
		if c.verdict.ByPolicy {
			e.AddTo = "policy"
		}
	}
	if line := c.verdict.OrRead; line != nil {
		e.OrRead = line.YAML()
	}
	if body := c.awsError(status, e.withRemedy()); body != nil {
		return xmlReply(status, http.Header{ownHeader: {code}}, body)
	}
	if status < http.StatusBadRequest {
		e.Error = ""
	} else if c.request != nil && c.request.Header["Kubectl-Command"] != nil || c.verdict.API == "kubernetes" {
		e.Kind, e.APIVersion, e.Status, e.Code = "Status", "v1", "Failure", status
		e.Message = e.withRemedy()
	} else if c.request != nil && c.request.Header["X-Amz-Target"] != nil {
		e.Type, e.Message = "AccessDeniedException", e.withRemedy()
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(e)
	header := http.Header{"Content-Type": {"application/json"}, ownHeader: {code}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(&body), ContentLength: int64(body.Len())}
}

// refuse audits a request that goes no further.
func (c *call) refuse(status int, why error) *http.Response {
	c.refusal = why
	record := c.refusalRecord(status, why)
	if c.gate.DB.Admit(c.ctx) == nil {
		c.audit(record)
	}
	return c.explain(status, "refused", record.Detail, "")
}

func (c *call) refusalRecord(status int, why error) audit.Record {
	record := c.record(audit.Request)
	record.Verdict, record.Status, record.Detail = string(grant.Deny), status, text.Clip(why.Error(), 1024)
	return record
}

// fail is refuse with the status that the error calls for.
func (c *call) fail(err error) *http.Response {
	if errors.As(err, &forbidden{}) {
		return c.refuse(http.StatusForbidden, err)
	}
	if errors.Is(err, s3.ErrFraming) && !space.Refused(err) {
		return c.refuse(http.StatusBadRequest, err)
	}
	if space.Refused(err) {
		return c.refuse(http.StatusInsufficientStorage, err)
	}
	return c.refuse(http.StatusServiceUnavailable, err)
}

var writers = sync.Pool{New: func() any { return &replyWriter{out: bufio.NewWriterSize(nil, 32<<10), chunk: make([]byte, 31<<10)} }}

type replyWriter struct {
	out   *bufio.Writer
	chunk []byte
}

// writeReply sends each piece of a body as it arrives. If the body fails, so does the stream.
func writeReply(to io.Writer, reply *http.Response, method string) error {
	w := writers.Get().(*replyWriter)
	defer writers.Put(w)
	w.out.Reset(to)
	defer w.out.Reset(nil)

	withBody := hasBody(reply, method)
	chunked := withBody && reply.ContentLength < 0
	switch {
	case chunked:
		reply.Header.Del("Content-Length")
		reply.Header.Set("Transfer-Encoding", "chunked")
	case withBody:
		reply.Header.Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	}
	fmt.Fprintf(w.out, "HTTP/1.1 %03d %s\r\n", reply.StatusCode, http.StatusText(reply.StatusCode))
	w.writeHeader(reply.Header)
	if withBody {
		if err := w.writeBody(reply, chunked); err != nil {
			return err
		}
	}
	return w.out.Flush()
}

// writeHeader leaves errors to the next Flush.
func (w *replyWriter) writeHeader(header http.Header) {
	_ = header.Write(w.out)
	_, _ = w.out.WriteString("\r\n")
}

func (w *replyWriter) writeBody(reply *http.Response, chunked bool) error {
	body := io.Writer(w.out)
	if chunked {
		body = httputil.NewChunkedWriter(w.out)
	}
	// A small reply goes in one piece. Any other sends its head at once, since its body may take long to arrive.
	if chunked || reply.ContentLength > int64(len(w.chunk)) {
		if err := w.out.Flush(); err != nil {
			return err
		}
	}
	for {
		n, err := reply.Body.Read(w.chunk)
		_, _ = body.Write(w.chunk[:n])
		if errors.Is(err, io.EOF) {
			break
		}
		if err := errors.Join(w.out.Flush(), err); err != nil {
			return err
		}
	}
	if chunked {
		_, _ = w.out.WriteString("0\r\n")
		w.writeHeader(reply.Trailer)
	}
	return nil
}

// withheld is the error for a reply that came, and that the guest cannot be given.
type withheld struct {
	status int
	cause  error
}

func (w *withheld) Error() string {
	return text.Clip(fmt.Sprintf("the upstream answered %d, but its reply cannot be searched for the secret: %v", w.status, w.cause), 1024)
}

const (
	codeWithheld  = "withheld"
	codeReplyLost = "reply lost"
	// The recorded reply of a write has these beside ownHeader, where it was withheld.
	reasonHeader   = "Hutch-Reason"
	proposalHeader = "Hutch-Proposal"
)

// toRecord makes the reply to store for a write whose own reply is withheld. The write is done, so this keeps
// the status. Reading its body fails with the reason, which thus reaches the proposal and the log.
func (w *withheld) toRecord(proposal string) *http.Response {
	header := http.Header{ownHeader: {codeWithheld}, reasonHeader: {w.Error()}, proposalHeader: {proposal}}
	return &http.Response{StatusCode: w.status, Header: header, Body: io.NopCloser(w)}
}

func (w *withheld) Read([]byte) (int, error) { return 0, w }

// explainWithheld turns what toRecord made into an answer for the guest. Any other reply passes.
func (c *call) explainWithheld(reply *http.Response) *http.Response {
	reason := reply.Header.Get(reasonHeader)
	if reply.Header.Get(ownHeader) != codeWithheld || reason == "" {
		return reply
	}
	reply.Body.Close()
	message := "the write was done, so do not send it again: " + reason
	return c.explain(http.StatusConflict, codeWithheld, message, reply.Header.Get(proposalHeader))
}
