package gate

import (
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/hutch/hutch/vm/channel"
)

// Whatever a guest sends as a request, the upstream sees only reads within the grant.
func FuzzRequest(f *testing.F) {
	f.Add(wire("GET http://a.test/pub/a?b", "", "Host: b.test"))
	f.Add(wire("GET http://a.test/pub/a", "", "Transfer-Encoding: chunked") + "1\r\na\r\n0\r\n\r\n" + wire("POST /secret", "a"))
	f.Add(wire("PUT http://task.hutch/attachments/a", "b"))
	f.Fuzz(func(t *testing.T, request string) {
		n := newNode(t)
		server := n.plain(echo)
		n.list("a.test", server.address, "")
		p := n.run("read: http://a.test/pub/**").raw(channel.Request{}, request)
		_ = p.CloseWrite() // it may have been refused already
		_, _ = io.Copy(io.Discard, p.reader)
		for i, r := range server.requests() {
			isRead := slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, r.Method)
			if i > 0 || !isRead || r.Host != "a.test" || !strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/pub/") {
				t.Fatalf("the upstream got %s", server.log())
			}
		}
	})
}
