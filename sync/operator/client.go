package operator

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// Client calls a hub as an operator.
type Client struct {
	*Identity
	API *api.Client
	// Life is how long a command waits for its node.
	Life time.Duration
	// AnswerTimeout is how long the operator waits for its answer.
	AnswerTimeout time.Duration

	base      *url.URL
	transport *http.Transport
}

// Connect takes the hub at an address; or else the profile's; or else the one in the operator's own home.
func (id *Identity) Connect(address, ca string) (*Client, error) {
	c := &Client{Identity: id, base: &url.URL{Scheme: "http", Host: "hub"}, transport: &http.Transport{TLSHandshakeTimeout: 30 * time.Second}}
	c.API = api.NewClientOver(c)
	if address = cmp.Or(address, id.Hub); address == "" {
		c.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := HubDir(id.home).Dial(ctx)
			if err != nil {
				return nil, fmt.Errorf("no hub is running in %s (start hutch hub serve, or give --hub URL)", HubDir(id.home))
			}
			return conn, nil
		}
		return c, nil
	}
	var err error
	if c.base, err = url.Parse(address); err != nil || c.base.Host == "" || c.base.Scheme != "https" && c.base.Scheme != "http" {
		return nil, fmt.Errorf("%q is not a hub's address (write https://HOST:PORT)", address)
	}
	if ip, _ := netip.ParseAddr(c.base.Hostname()); c.base.Scheme == "http" && !ip.IsLoopback() && c.base.Hostname() != "localhost" {
		return nil, errors.New("a hub on another machine is reached over TLS (write https://, or forward its port with ssh)")
	}
	c.transport.DialContext = (&net.Dialer{Timeout: 30 * time.Second}).DialContext
	if ca = cmp.Or(ca, id.HubCA); ca != "" {
		c.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !c.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(text.Decode([]byte(ca)))) {
			return nil, errors.New("the hub's CA holds no certificate (give a PEM file)")
		}
	}
	return c, nil
}

// RoundTrip signs a call, and sends it to the hub.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	call := message.Message{Fleet: c.Fleet(), To: message.Hub, Kind: message.KindCall, Expires: time.Now().Add(view.CallLife).Unix()}
	signed, err := c.Signer.Sign(call, r.Method+" "+r.URL.RequestURI(), nil)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.Host = c.base.Scheme, c.base.Host, c.base.Host
	r.Header.Set("Authorization", "Bearer "+string(signed))
	return c.transport.RoundTrip(r)
}

// Get decodes what a route returns.
func Get[Answer any](ctx context.Context, c *Client, path string) (answer Answer, err error) {
	err = c.API.Call(ctx, http.MethodGet, path, nil, &answer)
	return answer, err
}

// List follows a route's pages, up to most items, newest first.
func List[Item any](ctx context.Context, c *Client, path string, query url.Values, most int) ([]Item, error) {
	items := []Item{}
	for len(items) < most {
		query.Set("limit", fmt.Sprint(min(most-len(items), 1000)))
		page, err := Get[view.Page[Item]](ctx, c, path+"?"+query.Encode())
		items = append(items, page.Items...)
		if err != nil || page.Next == 0 {
			return items, err
		}
		query.Set("before", fmt.Sprint(page.Next))
	}
	return items, nil
}
