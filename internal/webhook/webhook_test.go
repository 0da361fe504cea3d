package webhook

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/units"
)

type receiver struct {
	url string

	mu      sync.Mutex
	status  int
	tries   int
	bodies  []string
	headers http.Header
}

func newReceiver(t *testing.T, status int) *receiver {
	r := &receiver{status: status}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tries++
		if r.status == http.StatusOK {
			r.bodies, r.headers = append(r.bodies, string(body)), request.Header
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(r.status)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL + "/s3cret"
	return r
}

func (r *receiver) expect(t *testing.T, when string, tries, delivered int) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tries != tries || len(r.bodies) != delivered {
		t.Fatalf("%s: %d tries and %d delivered, want %d and %d", when, r.tries, len(r.bodies), tries, delivered)
	}
}

// alone is the Digest of a hook that gets each notice by itself, and at once.
var alone = new(units.Duration)

// notifyAll notifies until no post is under way.
func notifyAll(t *testing.T, n *Notifier, hooks []config.Webhook, open []Notice, now time.Time) Outcome {
	for ; ; n.Wait() {
		if outcome := n.Notify(t.Context(), hooks, open, now); !outcome.Posting {
			return outcome
		}
	}
}

func TestNoticesWaitOutAnOutageAndARestart(t *testing.T) {
	down, up := newReceiver(t, http.StatusTemporaryRedirect), newReceiver(t, http.StatusOK)
	hooks := []config.Webhook{{URL: down.url, Format: "json", Digest: alone}, {URL: up.url, Format: "json", Digest: alone}}
	open := []Notice{{Proposal: "first"}, {Proposal: "second"}}
	path, now := t.TempDir()+"/told.json", time.Now()
	notifier := NewNotifier(path)

	outcome := notifyAll(t, notifier, hooks, open, now)
	if outcome.Waiting != 2 || fmt.Sprint(outcome.Err) != "webhook 1: it answered 307" {
		t.Fatalf("%+v", outcome)
	}
	up.expect(t, "beside a hook that is down", 2, 2)
	notifyAll(t, notifier, hooks, open, now)
	down.expect(t, "before the pause is over", 1, 0)
	if later := notifyAll(t, notifier, hooks, open, outcome.Retry); later.Retry.Sub(outcome.Retry) != 2*firstPause {
		t.Errorf("the pause did not grow: %+v", later)
	}

	down.mu.Lock()
	down.status = http.StatusOK
	down.mu.Unlock()
	notifier = NewNotifier(path)
	if outcome := notifyAll(t, notifier, hooks, open, now); outcome != (Outcome{}) {
		t.Errorf("%+v", outcome)
	}
	down.expect(t, "after a restart", 4, 2)
	up.expect(t, "after a restart", 2, 2)
	if !strings.Contains(down.bodies[0], "first") {
		t.Errorf("out of order: %q", down.bodies)
	}

	open[1].Revision++
	notifyAll(t, notifier, hooks, open[1:], now)
	up.expect(t, "once a proposal is stale", 3, 3)
	if stored, _ := os.ReadFile(path); strings.Contains(string(stored), "first") || strings.Contains(string(stored), "s3cret") {
		t.Errorf("it keeps %s", stored)
	}
}

func TestTheFileHasAVersionAndOneWithoutStillOpens(t *testing.T) {
	r, path := newReceiver(t, http.StatusOK), t.TempDir()+"/webhooks.json"
	hooks := []config.Webhook{{URL: r.url, Format: "json", Digest: alone}}
	open := []Notice{{Node: "pi", Proposal: "first", Revision: 1, State: "pending"}, {Node: "pi", Proposal: "second", Revision: 1, State: "pending"}}
	notifyFrom := func(content string) (Outcome, string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		outcome := notifyAll(t, NewNotifier(path), hooks, open, time.Now())
		stored, _ := os.ReadFile(path)
		return outcome, string(stored)
	}

	outcome, stored := notifyFrom(fmt.Sprintf(`{"%.8x/pi/first/1/pending":true}`, sha256.Sum256([]byte(r.url))))
	r.expect(t, "from a file with no version", 1, 1)
	if outcome.Err != nil || !strings.Contains(r.bodies[0], "second") || !strings.HasPrefix(stored, `{"format":1,`) {
		t.Errorf("%+v after sending %q and storing %s", outcome, r.bodies, stored)
	}
	notifyFrom(stored)
	r.expect(t, "from a file with a version", 1, 1)

	outcome, stored = notifyFrom(`{"format":2}`)
	r.expect(t, "from a newer file", 3, 3)
	if !errors.Is(outcome.Err, durable.ErrNewerFormat) || stored != `{"format":2}` {
		t.Errorf("%+v after storing %s", outcome, stored)
	}
}

func TestShapesKeepATasksWordsAsText(t *testing.T) {
	notice := Notice{Node: "αθήνα", TaskName: "<!channel>\r\nClick: x", Method: "POST", Host: "a.test", Link: "https://pi.test/#/inbox/1"}
	r, token := newReceiver(t, http.StatusOK), t.TempDir()+"/token"
	if err := os.WriteFile(token, []byte("\ufefftk_1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, format := range []string{"slack", "ntfy"} {
		if err := post(t.Context(), config.Webhook{URL: r.url, Format: format, TokenFile: token}, notice); err != nil {
			t.Fatal(err)
		}
	}
	r.expect(t, "both shapes", 2, 2)
	var slack struct{ Text string }
	if err := json.Unmarshal([]byte(r.bodies[0]), &slack); err != nil || !strings.Contains(slack.Text, "&lt;!channel&gt;") ||
		!strings.Contains(slack.Text, "<"+notice.Link+"|") {
		t.Errorf("Slack got %s", r.bodies[0])
	}
	title, _ := new(mime.WordDecoder).DecodeHeader(r.headers.Get("Title"))
	if title != "Approval needed on αθήνα" || r.headers.Get("Click") != notice.Link ||
		r.headers.Get("Authorization") != "Bearer tk_1" || strings.Contains(r.bodies[1], "\n") {
		t.Errorf("ntfy got %v %q", r.headers, r.bodies[1])
	}
}

func TestAnErrorDoesNotQuoteTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	if err := post(t.Context(), config.Webhook{URL: server.URL + "/s3cret"}, Notice{}); err == nil || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}
