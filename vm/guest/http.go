package guest

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hutch/hutch/vm/channel"
)

// serveHTTP passes each request to the host, under one absolute URL.
func serveHTTP(listener net.Listener, host *hostLink, names *resolver, http2 func(net.Conn)) {
	quiet := log.New(io.Discard, "", 0)
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { rewriteURL(r, names) },
		Transport: &forwarder{host: host}, FlushInterval: -1, ErrorLog: quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadGateway)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": "interrupted", "message": "hutch: " + err.Error()})
		},
	}
	server := http.Server{
		ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			channel.HTTP2: func(_ *http.Server, conn *tls.Conn, _ http.Handler) { http2(conn) },
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header()["Content-Type"] = nil // or net/http would guess one where the upstream gave none
			proxy.ServeHTTP(w, r)
			// Closing on a client that is still sending would hide a refusal from it.
			_, _ = io.Copy(io.Discard, r.Body)
		}),
	}
	_ = server.Serve(listener)
}

// rewriteURL makes the URL absolute. It keeps the path and query exactly as the client wrote them, since the host judges them.
func rewriteURL(r *httputil.ProxyRequest, names *resolver) {
	scheme := "http"
	if r.In.TLS != nil {
		scheme = "https"
	}
	dialled := r.In.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	host := (&url.URL{Host: r.In.Host}).Hostname()
	// A client may put the address that it has looked up in the URL. Outside the VM, only the name means anything.
	if address, err := netip.ParseAddr(host); err == nil && address.Is4() {
		host = names.host(address)
	}
	authority := net.JoinHostPort(host, strconv.Itoa(dialled.Port))
	target := r.In.RequestURI
	if !strings.HasPrefix(target, "/") {
		target = r.In.URL.RequestURI()
	}
	r.Out.URL = &url.URL{Scheme: scheme, Host: authority, Opaque: "//" + authority + target}
	r.Out.Host = authority
	r.Out.Header.Del("Expect")
}

// forwarder makes one stream per request.
type forwarder struct {
	host   *hostLink
	lastID atomic.Uint64
}

// RoundTrip asks again, by id, for an answer that a restore cut off.
func (f *forwarder) RoundTrip(request *http.Request) (*http.Response, error) {
	intro := channel.Request{ID: f.lastID.Add(1)}
	body := &replayableBody{source: request.Body}
	for {
		attempt := *request
		attempt.Body, intro.BodyLost = body.fromStart()
		if attempt.Body == nil {
			attempt.ContentLength, attempt.TransferEncoding = 0, nil
		}
		reply, err := f.exchange(&attempt, intro)
		if !errors.Is(err, channel.ErrRestored) {
			return reply, err
		}
		intro.Again = true
	}
}

func (f *forwarder) exchange(request *http.Request, intro channel.Request) (*http.Response, error) {
	stream, err := f.host.open(request.Context(), channel.KindHTTP, intro)
	if err != nil {
		return nil, err
	}
	go func() {
		// A stream that has failed by itself may still hold the host's answer.
		if request.Write(largeCopyWriter{stream}) != nil && stream.Context().Err() == nil {
			stream.Close()
		}
	}()
	reader := bufio.NewReader(stream)
	reply, err := http.ReadResponse(reader, request)
	if err != nil {
		stream.Close()
		return nil, err
	}
	content := io.Reader(reply.Body)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		content = reader
	}
	reply.Body = replyBody{content, stream}
	return reply, nil
}

// largeCopyWriter copies a request's body in large pieces. Request.Write would copy it 4 KiB at a time.
type largeCopyWriter struct{ io.Writer }

func (w largeCopyWriter) ReadFrom(body io.Reader) (int64, error) {
	return io.CopyBuffer(w.Writer, body, make([]byte, channel.Window/2))
}

// replyBody reads a reply and, after an upgrade, writes to its stream.
type replyBody struct {
	content io.Reader
	*channel.Stream
}

func (b replyBody) Read(p []byte) (int, error) { return b.content.Read(p) }

// maxReplayedBody is the largest body that can be sent again after a restore. A
// larger one is safe once the host has stored it as a proposal.
const maxReplayedBody = 1 << 20

// replayableBody lets a request's body be read again from its start.
type replayableBody struct {
	source io.Reader // nil if there is none

	mu   sync.Mutex // held across reads: an old attempt may still be in one
	kept []byte
	lost atomic.Bool
}

func (b *replayableBody) fromStart() (body io.ReadCloser, lost bool) {
	if b.source == nil || b.lost.Load() {
		return nil, b.source != nil
	}
	return io.NopCloser(&bodyReader{body: b}), false
}

type bodyReader struct {
	body          *replayableBody
	offset        int
	readPastLimit bool // this reader went past maxReplayedBody, so no other can go on
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r.readPastLimit:
		return b.source.Read(p)
	case b.lost.Load():
		return 0, channel.ErrRestored
	case r.offset < len(b.kept):
		n = copy(p, b.kept[r.offset:])
	default:
		n, err = b.source.Read(p)
		if b.kept = append(b.kept, p[:n]...); len(b.kept) > maxReplayedBody {
			b.kept, r.readPastLimit = nil, true
			b.lost.Store(true)
		}
	}
	r.offset += n
	return n, err
}
