package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/hub/hubconsole"
)

func TestAHubSendsNoNoticeOfAProposalThatSupersedesAnIdenticalOne(t *testing.T) {
	t.Parallel()
	f := newFleet(t, at(testpeer.Mosquitto(t).URL()))
	pi, h := f.join("pi", broker.Options{}, ""), f.hub.Load()
	var posts atomic.Int32
	told := make(chan string, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notice struct{ Proposal string }
		_ = json.NewDecoder(r.Body).Decode(&notice)
		told <- notice.Proposal
		posts.Add(1)
	}))
	defer hook.Close()
	check(t, os.WriteFile(h.Dir().Config(), fmt.Appendf(nil, "console: {webhooks: [{url: %q, format: json, digest: 0}]}", hook.URL), 0o600))
	ctx, stop := context.WithCancel(t.Context())
	service, err := hubconsole.Start(ctx, h)
	check(t, err)
	defer service.Wait()
	defer stop()

	propose := func(key string) string {
		e, err := pi.Proposals.Add(&approval.Entry{ScopedKeys: []string{key}, Proposal: api.Proposal{
			Task: store.NewID(), Node: "pi", Method: "POST", URL: "https://a.test/", Digest: key, Approvers: 1, Supersede: []string{key},
		}}, nil, time.Hour, approval.Limits{Task: 1, Node: 10})
		check(t, err)
		return e.ID
	}
	first := propose("bed")
	eventually(t, "the hook is told", func() bool { return posts.Load() > 0 })
	again, other := propose("bed"), propose("door") // notices go in order, so one for the first of these would come before the other's
	eventually(t, "the hook is told again", func() bool { return posts.Load() > 1 })
	eventually(t, "the hub knows the series", func() bool {
		p, _ := h.Proposals.Find(again)
		return p.FirstAsked == first
	})
	if got := []string{<-told, <-told}; got[0] != first || got[1] != other || len(told) > 0 {
		t.Errorf("it was told of %s, want %s and %s", got, first, other)
	}
}
