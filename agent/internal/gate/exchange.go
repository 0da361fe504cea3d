package gate

import (
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// outgoing is the judged request, ready to send. A negative length is unknown.
func (a *access) outgoing(ctx context.Context, body io.Reader, length int64) (*http.Request, error) {
	target, err := url.Parse(a.request.URL())
	if err != nil {
		return nil, err
	}
	out := &http.Request{Method: a.request.Method, URL: target, Header: http.Header(a.request.Header).Clone()}
	if out.Header == nil {
		out.Header = http.Header{}
	}
	if length != 0 {
		out.Body, out.ContentLength = io.NopCloser(body), length
	}
	if a.request.Upgrade != "" {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", strings.Replace(a.request.Upgrade, "spdy", "SPDY", 1))
	}
	return out.WithContext(ctx), nil
}

// exchange sends a request with the secret, and returns a reply that is fit for
// the guest. A RoundTripper follows no redirect.
func (g *Gate) exchange(a *access, via http.RoundTripper, out *http.Request) (*http.Response, error) {
	if _, chosen := out.Header["User-Agent"]; !chosen {
		out.Header.Set("User-Agent", "") // keeps Go from adding its own
	}
	if a.credential != nil {
		a.credential.Set(out.Header)
	}
	if a.blanker.Active() {
		// Only what can be searched for the secret is asked for.
		encoding := "identity"
		if strings.Contains(out.Header.Get("Accept-Encoding"), "gzip") && out.Header.Get("Range") == "" {
			encoding = "gzip"
		}
		out.Header.Set("Accept-Encoding", encoding)
		out.Header.Del("Sec-Websocket-Extensions")
	}
	reply, err := via.RoundTrip(out)
	if err != nil {
		return nil, a.explain(err)
	}
	if reply.StatusCode == http.StatusUnauthorized && a.credential != nil {
		g.Secrets.Expire(a.credential.Name)
	}
	if reply.StatusCode == http.StatusSwitchingProtocols && a.request.Upgrade == "" {
		reply.Body.Close()
		return nil, errors.New("the upstream switched protocols unasked")
	}
	return a.clean(reply), nil
}

// send is exchange on a pooled connection.
func (g *Gate) send(a *access, out *http.Request) (*http.Response, error) {
	transport, err := g.upstreams.transport(a)
	if err != nil {
		return nil, err
	}
	return g.exchange(a, transport, out)
}

// ownHeader marks the replies that hutch makes itself. No upstream can set it.
const ownHeader = "Hutch-Verdict"

// clean returns a new reply, since the transport goes on writing trailers into its own.
func (a *access) clean(dirty *http.Response) *http.Response {
	reply := &http.Response{StatusCode: dirty.StatusCode, Status: fmt.Sprint(dirty.StatusCode, " ", http.StatusText(dirty.StatusCode))}
	if reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Header, reply.Body = a.cleanHeader(dirty.Header, ownHeader), dirty.Body
		return reply
	}
	reply.Header = a.cleanHeader(dirty.Header, ownHeader, "Connection", "Keep-Alive", "Upgrade", "Alt-Svc", "Trailer")
	body := &cleanBody{access: a, dirty: dirty, clean: reply}
	if a.blanker.Active() && hasBody(reply, a.request.Method) {
		body.encoding = strings.ToLower(strings.TrimSpace(strings.Join(dirty.Header.Values("Content-Encoding"), ",")))
		reply.Header.Del("Content-Encoding")
	}
	if reply.Body, reply.ContentLength = body, dirty.ContentLength; body.encoding != "" || len(dirty.Trailer) > 0 {
		reply.ContentLength = -1
	}
	return reply
}

func (a *access) cleanHeader(dirty http.Header, unwanted ...string) http.Header {
	clean := make(http.Header, len(dirty))
	for name, values := range dirty {
		// A cookie that a secret earned is as good as the secret.
		if a.blanker.Contains(name) || a.credential != nil && strings.HasPrefix(name, "Set-Cookie") {
			continue
		}
		for _, value := range values {
			clean[name] = append(clean[name], a.blanker.String(value))
		}
	}
	for _, name := range unwanted {
		delete(clean, name)
	}
	return clean
}

// cleanBody decompresses and blanks a reply's body, and cleans its trailers at the end.
type cleanBody struct {
	access       *access
	dirty, clean *http.Response
	encoding     string
	content      io.Reader // made at the first read, which may block
}

func (b *cleanBody) Read(p []byte) (n int, err error) {
	if b.content == nil {
		err = b.decode()
	}
	if err == nil {
		n, err = b.content.Read(p)
	}
	if errors.Is(err, io.EOF) {
		b.clean.Trailer = b.access.cleanHeader(b.dirty.Trailer, ownHeader)
		return n, io.EOF
	}
	return n, b.access.blanker.Error(err)
}

func (b *cleanBody) decode() (err error) {
	var plain io.Reader
	switch b.encoding {
	case "", "identity":
		plain = b.dirty.Body
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(b.dirty.Body)
	case "deflate":
		plain, err = zlib.NewReader(b.dirty.Body)
	default:
		err = fmt.Errorf("the reply is encoded as %q, which cannot be searched for the secret", b.encoding)
	}
	if err == nil {
		b.content = b.access.blanker.Reader(plain, 0)
	}
	return err
}

func (b *cleanBody) Close() error { return b.dirty.Body.Close() }

func hasBody(reply *http.Response, method string) bool {
	return method != http.MethodHead && reply.StatusCode >= http.StatusOK &&
		reply.StatusCode != http.StatusNoContent && reply.StatusCode != http.StatusNotModified
}
