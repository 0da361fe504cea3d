package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAWebhookHearsOfAProposalAfterAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	var up, tried atomic.Bool
	var link atomic.Value
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tried.Store(true)
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		link.Store(r.Header.Get("Click"))
	}))
	defer hook.Close()
	u := newUpstream(t, nil, "a.test")
	n := newNode(t, u.hosts)
	n.configure(u.hosts + fmt.Sprintf("console: {webhooks: [{url: %q, format: ntfy}]}", hook.URL))
	id := n.ok(sh("curl -sS -H 'Prefer: respond-async' -d x https://a.test/x", "-d", "--write", "POST https://a.test/*")...)
	p := n.awaitProposal(id, "pending")
	n.awaitState(id, "succeeded")
	contains(t, n.ok("console"), "http://127.0.0.1:", "#/pair?token=")
	eventually(t, "the hook is tried", tried.Load)

	n.stop()
	up.Store(true)
	n.start()
	eventually(t, "the hook is told", func() bool { return link.Load() != nil })
	site, page, _ := strings.Cut(link.Load().(string), "#")
	equal(t, "the page that it links to", page, "/inbox?id="+p.ID)
	reply, err := http.Get(site + "metrics")
	must(t, err)
	defer reply.Body.Close()
	metrics, _ := io.ReadAll(reply.Body)
	contains(t, string(metrics), "hutch_healthy 1", "hutch_proposals_total")
	equal(t, "paired browsers", n.ok("console", "ls", "--json"), "[]")
	n.fails(1, []string{"console", "revoke", "nobody"}, "not found")
}
