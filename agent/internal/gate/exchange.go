package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// outgoing builds the judged request, ready to send. A negative length means that the body's size is unknown.
func (a *access) outgoing(ctx context.Context, body io.Reader, length int64) (*http.Request, error) {
	target, err := url.Parse(a.request.SentURL())
	if err != nil {
		return nil, err
	}
	// net/url would escape such characters as | anew. An opaque path is kept, but cannot go through a plain HTTP proxy.
	if _, listed := a.cfg.Host(a.request.Host, a.request.Port); target.EscapedPath() != a.request.SentPath() && (listed || target.Scheme == "https") {
		target.Opaque = a.request.SentPath()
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
		// Ask only for encodings in which the reply can be searched for the secret.
		encoding := "identity"
		if acceptsGzip(out.Header) && out.Header.Get("Range") == "" {
			encoding = "gzip"
		}
		out.Header.Set("Accept-Encoding", encoding)
		out.Header.Del("Sec-Websocket-Extensions")
	}
	if signs(a.credential) {
		if err := a.credential.Sign(out, awsScope(a.request), a.bodySum); err != nil {
			return nil, err
		}
	}
	reply, err := via.RoundTrip(out)
	if err != nil {
		return nil, a.addRemedy(err)
	}
	if a.credential != nil && a.credential.MayBeRefusedBy(reply.StatusCode) {
		g.Secrets.Expire(a.credential.Name)
	}
	if reply.StatusCode == http.StatusSwitchingProtocols && a.request.Upgrade == "" {
		reply.Body.Close()
		return nil, errors.New("the upstream switched protocols unasked")
	}
	return a.clean(reply)
}

var gzipOffer = regexp.MustCompile(`(?i)(^|,)\s*gzip\s*($|,|;\s*q=(1|0\.0*[1-9]))`)

func acceptsGzip(header http.Header) bool {
	return gzipOffer.MatchString(strings.Join(header.Values("Accept-Encoding"), ","))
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

// clean returns a copy of the reply without secrets. The original cannot be edited, since the transport goes on
// writing trailers into it. An error is a *withheld.
func (a *access) clean(dirty *http.Response) (*http.Response, error) {
	reply := &http.Response{StatusCode: dirty.StatusCode, Status: fmt.Sprint(dirty.StatusCode, " ", http.StatusText(dirty.StatusCode))}
	if reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Header, reply.Body = a.cleanHeader(dirty.Header, ownHeader), dirty.Body
		return reply, nil
	}
	reply.Header = a.cleanHeader(dirty.Header, ownHeader, "Connection", "Keep-Alive", "Upgrade", "Alt-Svc", "Trailer")
	reply.ContentLength = dirty.ContentLength
	if len(dirty.Trailer) > 0 {
		reply.ContentLength = -1
	}
	content, err := a.cleanContent(dirty, reply)
	if err != nil {
		dirty.Body.Close()
		return nil, &withheld{dirty.StatusCode, a.blanker.Error(err)}
	}
	reply.Body = &cleanBody{access: a, dirty: dirty, clean: reply, content: content}
	return reply, nil
}

// cleanContent returns the body without secrets. A compressed one is unpacked only
// if its start holds a secret, and then the head of reply is changed to say so.
func (a *access) cleanContent(dirty, reply *http.Response) (io.Reader, error) {
	encoding := encodingOf(dirty.Header)
	partial := dirty.StatusCode == http.StatusPartialContent
	switch {
	case !a.blanker.Active() || encoding == "" || dirty.ContentLength == 0 || !hasBody(reply, a.request.Method):
		return a.blanker.Reader(dirty.Body, 0), nil
	case !canUnpack(encoding):
		return nil, fmt.Errorf("it is encoded as %.40q (have the server use gzip, deflate or none)", encodingOf(reply.Header))
	case partial && !rangeIsWhole(dirty.Header):
		return nil, errors.New("it is a range of compressed data (ask for the whole, without Range)")
	}
	packed := newPackedBody(encoding, dirty.Body, a.blanker)
	if strings.HasPrefix(strings.ToLower(dirty.Header.Get("Content-Type")), "text/event-stream") {
		return packed, nil
	}
	err := packed.lookAhead()
	if !errors.Is(err, errHoldsSecret) || partial {
		return packed, err
	}
	reply.Header.Del("Content-Encoding")
	reply.ContentLength = -1
	return a.blanker.Reader(newUnpacker(encoding, packed.unsearched()), 0), nil
}

func rangeIsWhole(header http.Header) bool {
	var last, size int64
	_, err := fmt.Sscanf(header.Get("Content-Range"), "bytes 0-%d/%d", &last, &size)
	return err == nil && last+1 == size
}

func (a *access) cleanHeader(dirty http.Header, unwanted ...string) http.Header {
	clean := make(http.Header, len(dirty))
	for name, values := range dirty {
		// A cookie that was issued for a secret gives the same access as the secret, so the guest gets none.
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

// cleanBody cleans a reply's trailers at the end of its content, and any error.
type cleanBody struct {
	access       *access
	dirty, clean *http.Response
	content      io.Reader
}

func (b *cleanBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	if errors.Is(err, io.EOF) {
		b.clean.Trailer = b.access.cleanHeader(b.dirty.Trailer, ownHeader)
		return n, io.EOF
	}
	return n, b.access.blanker.Error(err)
}

func (b *cleanBody) Close() error { return b.dirty.Body.Close() }

func hasBody(reply *http.Response, method string) bool {
	return method != http.MethodHead && reply.StatusCode >= http.StatusOK &&
		reply.StatusCode != http.StatusNoContent && reply.StatusCode != http.StatusNotModified
}
