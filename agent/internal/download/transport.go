// Package download has what pulls of images and of models share.
package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// A pull may take hours on a slow link, so the timeout is on silence, not on the whole pull.
const maxSilence = time.Minute

var errStalled = errors.New("the server has sent nothing for a minute")

// IsLoopback reports whether a URL's host is this machine.
func IsLoopback(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && address.IsLoopback()
}

// Transport is an http.RoundTripper for files that have a digest.
type Transport struct{ inner *http.Transport }

// NewTransport uses the environment's proxy.
func NewTransport() Transport {
	return Transport{&http.Transport{
		Proxy:              http.ProxyFromEnvironment,
		ForceAttemptHTTP2:  true,
		DisableCompression: true, // a digest covers the bytes as they are stored
	}}
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(maxSilence, func() { cancel(errStalled) })
	response, err := t.inner.RoundTrip(request.WithContext(ctx))
	watchdog.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, withCause(ctx, err)
	}
	response.Body = &watchedBody{response.Body, ctx, cancel, watchdog}
	return response, nil
}

// Close ends the connections that are idle.
func (t Transport) Close() error {
	t.inner.CloseIdleConnections()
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
