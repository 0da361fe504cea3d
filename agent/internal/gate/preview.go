package gate

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/grant"
)

const previewTimeout = 2 * time.Minute

// firstPreview sets the preview of a new write. No request is sent for one that nobody will be
// asked about. If its secret is unavailable, which noAccess then explains, only its body can be shown.
func (g *Gate) firstPreview(ctx context.Context, a *access, noAccess error, v grant.Verdict, e *approval.Entry, body *io.SectionReader) error {
	var shown preview.Preview
	var err error
	switch {
	case noAccess == nil && a.request.Scheme == grant.MQTT:
		shown = preview.Publish(writeOf(e, body), a.request.Topic())
	case e.Method == grant.MethodTransaction && strings.HasPrefix(e.URL, grant.Postgres):
		if v.DryRun == nil || e.Approvers == 0 {
			a = nil
		}
		shown, err = g.previewTransaction(ctx, a, e, body)
	case e.Opaque && v.API == "":
		shown.Text = "Approval opens this one connection. What passes through it is not seen, judged or recorded.\n"
	case e.Approvers == 0, noAccess != nil && v.API != "kubernetes":
		shown = preview.Body(writeOf(e, body))
	case noAccess != nil:
		return noAccess
	default:
		shown, err = g.preview(ctx, a, v, e, body)
	}
	e.SetPreview(shown.Text, shown.Effect)
	return err
}

func writeOf(e *approval.Entry, body *io.SectionReader) preview.Write {
	target, _ := url.Parse(e.URL) // it is canonical
	return preview.Write{Method: e.Method, URL: target, Header: e.Header, Body: body}
}

func (g *Gate) preview(ctx context.Context, a *access, v grant.Verdict, e *approval.Entry, body *io.SectionReader) (preview.Preview, error) {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	w, do := writeOf(e, body), g.previewer(a, e)
	switch {
	case v.API == "kubernetes":
		return preview.Kubernetes(ctx, do, w)
	case v.API == "git":
		return preview.Git(ctx, do, w), nil
	case v.DryRun != nil:
		return preview.Declared(ctx, do, w, v.DryRun.Query, v.DryRun.Header)
	case v.API == "graphql":
		return preview.GraphQL(w), nil
	case v.API == "mcp":
		return preview.MCP(w), nil
	}
	return preview.Body(w), nil
}

// previewer sends a preview's requests to the write's own origin, and audits each.
func (g *Gate) previewer(a *access, e *approval.Entry) preview.Doer {
	return func(out *http.Request) (*http.Response, error) {
		request, err := grant.Canonical(out.Method, out.URL.String(), out.Header)
		if err != nil {
			return nil, err
		}
		if request.Origin() != a.request.Origin() {
			return nil, errors.New("a preview cannot leave its write's host")
		}
		if err := g.DB.Admit(out.Context()); err != nil {
			return nil, err
		}
		own := *a
		own.request = request
		record := audit.Record{Kind: audit.Preview, Task: e.Task, Proposal: e.ID, Digest: e.Digest, Method: out.Method, URL: request.URL(), Secret: e.Secret}
		recorded, err := g.DB.Begin(out.Context(), record, a.cfg.Audit.Strict)
		if err != nil {
			return nil, err
		}
		log := own.logReply(recorded.FollowUp)
		reply, err := g.send(&own, out.Clone(out.Context()))
		if err != nil {
			record.Detail = err.Error()
		} else {
			record.Status = reply.StatusCode
			unpackReply(reply)
		}
		recorded.Finish(log.complete(record))
		return reply, err
	}
}
