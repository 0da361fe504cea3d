package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/hutch/hutch/internal/testpeer"
)

// upstream is an HTTPS server on loopback that remembers what it was sent.
type upstream struct {
	// hosts is the part of hutch.yaml that makes it reachable.
	hosts   string
	address string
	ca      string // as PEM
	handler http.Handler

	mu   sync.Mutex
	seen []request
}

type request struct {
	method, host, target, proto, body string
	header                            http.Header
}

// newUpstream serves the names. A nil handler answers "METHOD TARGET #N", where N counts all requests.
func newUpstream(t *testing.T, handler http.Handler, names ...string) *upstream {
	t.Helper()
	u := &upstream{hosts: "hosts:\n"}
	server, ca, err := testpeer.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		u.mu.Lock()
		u.seen = append(u.seen, request{r.Method, r.Host, r.RequestURI, r.Proto, string(body), r.Header.Clone()})
		count := len(u.seen)
		u.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		if handler != nil {
			handler.ServeHTTP(w, r)
			return
		}
		fmt.Fprintf(w, "%s %s #%d\n", r.Method, r.RequestURI, count)
	}), names...)
	must(t, err)
	server.StartTLS()
	t.Cleanup(server.Close)
	caFile := t.TempDir() + "/ca.pem"
	writeFile(t, caFile, string(ca))
	u.address, u.ca, u.handler = server.Listener.Addr().String(), string(ca), server.Config.Handler
	for _, name := range names {
		u.hosts += fmt.Sprintf("  %s: {address: %q, ca: %q}\n", name, u.address, caFile)
	}
	return u
}

// requests returns those with a method, or all for "".
func (u *upstream) requests(method string) []request {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(u.seen), func(r request) bool { return method != "" && r.method != method })
}
