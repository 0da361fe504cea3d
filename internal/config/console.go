package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Console says where the web console listens, and who hears of proposals. Its paths are absolute once loaded.
type Console struct {
	Listen    string `json:"listen,omitempty"`
	PublicURL string `json:"public_url,omitempty"` // once loaded, it ends in a slash
	TLS       struct {
		Cert string `json:"cert,omitempty"`
		Key  string `json:"key,omitempty"`
	} `json:"tls"`
	MetricsTokenFile string    `json:"metrics_token_file,omitempty"`
	Webhooks         []Webhook `json:"webhooks,omitempty"`
}

// Webhook is told of proposals that need a person, or of other Kinds. Its URL may be a secret, so no message quotes it.
type Webhook struct {
	URL       string   `json:"url"`
	Format    string   `json:"format,omitempty"`
	TokenFile string   `json:"token_file,omitempty"`
	CA        string   `json:"ca,omitempty"`
	Kinds     []string `json:"kinds,omitempty"` // Approval, Expiring, and any of api.EventKinds
	// Digest is the least time between two notices, while the first is unanswered. With 0, each notice goes by itself and at once.
	Digest *units.Duration `json:"digest,omitempty"`
	// Before is how long before its expiry a proposal is Expiring. Unset, it is a quarter of the proposal's life.
	Before units.Duration `json:"before,omitempty" yamlfile:"nonzero"`
}

// The kinds of notice.
const (
	Approval = "approval" // a proposal needs a person; a webhook with no kinds takes only that
	Expiring = "expiring" // it still does, and is about to expire
)

// IsNotice reports whether a kind is that of a notice, and not of an event.
func IsNotice(kind string) bool { return kind == Approval || kind == Expiring }

// DigestTime is Digest, or its default.
func (w Webhook) DigestTime() time.Duration {
	if w.Digest == nil {
		return time.Minute
	}
	return time.Duration(*w.Digest)
}

// TakesApprovals reports whether the webhook is told of proposals that need a person.
func (w Webhook) TakesApprovals() bool {
	return len(w.Kinds) == 0 || slices.Contains(w.Kinds, Approval)
}

// TakesEvents reports whether it takes any kind that is not a notice.
func (w Webhook) TakesEvents() bool {
	return slices.ContainsFunc(w.Kinds, func(kind string) bool { return !IsNotice(kind) })
}

// Takes reports whether any webhook takes an event.
func (c *Console) Takes(e *api.NodeEvent) bool {
	return slices.ContainsFunc(c.Webhooks, func(w Webhook) bool { return e.IsOf(w.Kinds) })
}

const defaultConsoleAddress = "127.0.0.1:7420"

var webhookFormats = []string{"ntfy", "slack", "json"}

// normalize checks the section and brings its values to one spelling. Paths are relative to dir.
func (c *Console) normalize(dir string) error {
	if (c.TLS.Cert == "") != (c.TLS.Key == "") {
		return yamlfile.At(errors.New("tls needs both cert and key, as PEM files"), "tls")
	}
	resolveAll(dir, &c.TLS.Cert, &c.TLS.Key, &c.MetricsTokenFile)
	if c.PublicURL != "" || c.TLS.Cert != "" || c.MetricsTokenFile != "" {
		c.Listen = cmp.Or(c.Listen, defaultConsoleAddress)
	}
	for i := range c.Webhooks {
		if err := c.Webhooks[i].normalize(dir); err != nil {
			return yamlfile.At(err, "webhooks", i)
		}
	}
	return cmp.Or(yamlfile.At(c.normalizeListen(), "listen"), yamlfile.At(c.normalizePublicURL(), "public_url"))
}

func resolveAll(dir string, paths ...*string) {
	for _, path := range paths {
		if *path != "" {
			*path = resolve(dir, *path)
		}
	}
}

// IsLoopback reports whether a host, without a port, can only be this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (c *Console) normalizeListen() error {
	if c.Listen == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(c.Listen)
	if err != nil || strings.EqualFold(host, "localhost") {
		host, port = "127.0.0.1", cmp.Or(port, c.Listen)
	}
	_, notAddress := netip.ParseAddr(cmp.Or(host, "::"))
	if _, notPort := strconv.ParseUint(port, 10, 16); notAddress != nil || notPort != nil {
		return fmt.Errorf("listen: %q is not an address with a port (write it like %s)", clip(c.Listen), defaultConsoleAddress)
	}
	c.Listen = net.JoinHostPort(host, port)
	if !IsLoopback(host) && c.TLS.Cert == "" {
		return fmt.Errorf("the console would be on the network at %s without TLS "+
			"(add tls: {cert: FILE, key: FILE}, or listen on 127.0.0.1 behind a reverse proxy)", c.Listen)
	}
	return nil
}

func (c *Console) normalizePublicURL() error {
	if c.PublicURL == "" {
		return nil
	}
	u, err := url.Parse(c.PublicURL)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || !isPrivateInTransit(u) {
		return fmt.Errorf("public_url: %q is not an https URL without a query (write it like https://hutch.example.com)", clip(c.PublicURL))
	}
	// As browsers spell it in Host and Origin.
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	c.PublicURL = u.Scheme + "://" + host + strings.TrimRight(u.EscapedPath(), "/") + "/"
	return nil
}

func isPrivateInTransit(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname())
}

func (w *Webhook) normalize(dir string) error {
	u, err := url.Parse(w.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("a webhook needs a url that starts with https:// or http://")
	}
	if (w.TokenFile != "" || u.User != nil) && !isPrivateInTransit(u) {
		return errors.New("this webhook's token or password would go without TLS (use https://)")
	}
	if w.Format == "" {
		w.Format = map[string]string{"ntfy.sh": "ntfy", "hooks.slack.com": "slack"}[strings.ToLower(u.Hostname())]
	}
	if w.Format == "" {
		return errors.New("this webhook needs a format: " + strings.Join(webhookFormats, ", "))
	}
	for i := range w.Kinds {
		if err := checkOneOf(&w.Kinds[i], "kind", append([]string{Approval, Expiring}, api.EventKinds...)); err != nil {
			return yamlfile.At(err, "kinds", i)
		}
	}
	if w.Before != 0 && !slices.Contains(w.Kinds, Expiring) {
		return yamlfile.At(errors.New("before is for a webhook that is told of proposals about to expire (add kinds: [expiring])"), "before")
	}
	resolveAll(dir, &w.TokenFile, &w.CA)
	return yamlfile.At(checkOneOf(&w.Format, "format", webhookFormats), "format")
}
