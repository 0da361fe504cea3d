package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// A pull may take hours on a slow link, so the timeout is on silence, not on the whole pull.
const maxSilence = time.Minute

var errStalled = errors.New("the registry has sent nothing for a minute")

// A network carries the requests of one pull, to the registry and wherever that redirects.
type network struct {
	transport *http.Transport
	local     bool // the registry is on this machine
}

func newNetwork(registry string) *network {
	return &network{
		local: isLoopback(&url.URL{Host: registry}),
		transport: &http.Transport{
			Proxy:              http.ProxyFromEnvironment,
			ForceAttemptHTTP2:  true,
			DisableCompression: true, // a digest covers the bytes as they are stored
		},
	}
}

func isLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}

// permit refuses plain HTTP off this machine. The library would fall back to it, password and all,
// for any private address.
func (n *network) permit(u *url.URL) error {
	if u.Scheme == "https" || n.local && isLoopback(u) {
		return nil
	}
	return fmt.Errorf("plain HTTP to %.100q is refused: only a registry on localhost may go without TLS", u.Host)
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := n.permit(request.URL); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(maxSilence, func() { cancel(errStalled) })
	response, err := n.transport.RoundTrip(request.WithContext(ctx))
	watchdog.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, withCause(ctx, err)
	}
	response.Body = &watchedBody{response.Body, ctx, cancel, watchdog}
	return response, nil
}

func (n *network) Close() error {
	n.transport.CloseIdleConnections()
	return nil
}

// A watchedBody gives up on a read that stalls. Time between reads is the node's, and is not counted.
type watchedBody struct {
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(maxSilence)
	defer b.watchdog.Stop()
	n, err := b.body.Read(p)
	return n, withCause(b.ctx, err)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

func withCause(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
