package gate

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

// credential returns a task's secret in the form that a request's host takes.
func (g *Gate) credential(ctx context.Context, cfg *config.Config, t *Task, r *grant.Request, name string) (*secret.Credential, error) {
	var found api.Secret
	var err error
	if slices.Contains(t.Lent, name) {
		found, err = g.Secrets.Lent(t.ID, name)
	} else {
		found, err = g.Secrets.Get(ctx, cfg, name)
	}
	if err != nil {
		return nil, unavailable{err}
	}
	credential, err := secret.For(found, r.Host, r.Port)
	switch {
	case err != nil:
		return nil, forbidden{err}
	case found.AWS != nil && !r.IsHTTP():
		return nil, forbidden{fmt.Errorf("secret %s is an AWS key, which only signs HTTP requests (give the line a password)", name)}
	case found.OAuth2 != nil && slices.Contains(t.Lent, name):
		// Whoever lends it chooses the token server, and so could have any stored secret of that server turned into a token.
		return nil, forbidden{fmt.Errorf("secret %s is for OAuth2, and cannot be lent (put it under secrets in hutch.yaml)", name)}
	case found.OAuth2 != nil:
		if credential.Secret, err = g.Secrets.Token(ctx, cfg, found, tokenServer{g, cfg, name}); err != nil {
			return nil, unavailable{err}
		}
	}
	return credential, nil
}

// tokenServer reaches an OAuth2 server by the rules for any upstream, and audits that.
type tokenServer struct {
	gate   *Gate
	cfg    *config.Config
	secret string
}

func (s tokenServer) RoundTrip(out *http.Request) (*http.Response, error) {
	request, err := grant.Canonical(out.Method, out.URL.String(), nil)
	if err != nil {
		return nil, err
	}
	if err := checkTLS(s.cfg, request, s.secret); err != nil {
		return nil, err
	}
	a := &access{cfg: s.cfg, request: request}
	transport, err := s.gate.upstreams.transport(a)
	if err != nil {
		return nil, err
	}
	record := audit.Record{Kind: audit.Login, Method: out.Method, URL: request.Origin() + request.Path, Secret: s.secret}
	reply, err := transport.RoundTrip(out)
	if err != nil {
		record.Detail, err = "no reply came", a.addRemedy(err)
	} else {
		record.Status = reply.StatusCode
	}
	s.gate.DB.Queue(record)
	return reply, err
}

// checkTLS refuses to send a secret in clear, unless the owner has allowed that for the host.
func checkTLS(cfg *config.Config, r *grant.Request, name string) error {
	if host, _ := cfg.Host(r.Host, r.Port); r.Scheme == "http" && !host.PlainHTTP {
		return forbidden{fmt.Errorf("secret %s is not sent without TLS (use https, or: hutch host add %s --plain-http)", name, r.Host)}
	}
	return nil
}

// suggestSecret adds to suggested lines the one secret that is bound to their host, since they would fail without it.
func (c *call) suggestSecret() {
	v := &c.verdict
	if v.Suggest.Secret != "" || v.ByPolicy || c.task.Ceiling(c.cfg) != nil || len(c.task.Ancestors) > 0 {
		return
	}
	bound := c.gate.Secrets.BoundTo(c.cfg, c.request.Host, c.request.Port)
	if len(bound) != 1 || checkTLS(c.cfg, c.request, "") != nil {
		return
	}
	for _, line := range []*grant.Rule{v.Suggest, v.OrRead} {
		if line != nil && line.TCP == "" && c.request.Scheme != grant.MQTT {
			line.Secret = bound[0].Name
		}
	}
}
