package nodeconsole

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/node/nodetest"
	"github.com/hutch/hutch/agent/internal/nodeevents"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/console"
	"github.com/hutch/hutch/internal/console/consoletest"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/task"
)

// hook is a webhook that refuses everything until it is up.
type hook struct {
	url    string
	up     atomic.Bool
	events chan api.NodeEvent
}

func newHook(t *testing.T) *hook {
	h := &hook{events: make(chan api.NodeEvent, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e api.NodeEvent
		if body, _ := io.ReadAll(r.Body); !h.up.Load() || json.Unmarshal(body, &e) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		h.events <- e
	}))
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *hook) taking(kinds string) string {
	return fmt.Sprintf("console: {webhooks: [{url: %q, format: json, kinds: [%s]}]}\n", h.url, kinds)
}

// next checks the kind of the next event, and a part of its detail.
func (h *hook) next(t *testing.T, kind, part string) {
	t.Helper()
	select {
	case e := <-h.events:
		if e.Kind != kind || !strings.Contains(e.Detail(), part) {
			t.Fatalf("got %s %.200s, want %s with %q", e.Kind, e.Detail(), kind, part)
		}
	case <-time.After(3 * time.Minute):
		t.Fatalf("gave up waiting for %s with %q", kind, part)
	}
}

// serve runs a node and its console, until stop or the test's end.
func serve(n nodetest.Node) (web *console.Service, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	web = Start(ctx, n.Parts, "test", func(uint32, string) []string { return []string{"approve", "admin"} }, nil, inNoFleet)
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		web.Wait()
	})
	n.T.Cleanup(stop)
	return web, stop
}

func runToEnd(n nodetest.Node, file string) string {
	spec, err := task.Parse("task.yaml", []byte(file))
	n.Must(err)
	submitted, err := n.Queue.Submit(n.T.Context(), nodetest.Ann, api.Submission{Spec: *spec}, strings.NewReader(""))
	n.Must(err)
	for {
		changed := n.Tasks.Changed()
		if n.Tasks.Live(submitted.ID) == nil {
			return submitted.ID
		}
		n.Must(notify.Wait(n.T.Context(), changed))
	}
}

func queuedBytes(n nodetest.Node) (bytes int64) {
	n.Must(n.DB.View(func(tx *bolt.Tx) error {
		bytes = eventlog.Bytes(tx)
		return nil
	}))
	return bytes
}

func TestAWebhookGetsResultsThatOutlastTheirTasksAndARestart(t *testing.T) {
	h := newHook(t)
	n := nodetest.New(t, h.taking("task, proposal"))
	_, stop := serve(n)
	runToEnd(n, "steps: [{run: 'echo [1] > /out/result.json'}]")
	id := runToEnd(n, "steps: [{run: 'echo [2] > /out/result.json; exit 3'}]")
	_, err := n.Proposals.Decide(n.Propose(id, "order").Decide(api.Deny, ""), "ann")
	n.Must(err)
	pruned, err := n.Pruner.Prune("ann", api.Prune{Tasks: true})
	if err != nil || pruned.Tasks != 2 {
		t.Fatalf("%+v %v", pruned, err)
	}
	stop()
	n.Must(n.Close())

	h.up.Store(true)
	n = nodetest.Open(t, n.Home)
	serve(n)
	h.next(t, "task", "succeeded; [1]")
	h.next(t, "task", "failed with exit code 3; [2]")
	h.next(t, "proposal", "is pending")
	h.next(t, "proposal", "is denied")
	runToEnd(n, "steps: [{run: 'echo [3] > /out/result.json'}]")
	h.next(t, "task", "[3]")
}

func TestANodeQueuesOnlyWhatIsAskedFor(t *testing.T) {
	for _, settings := range []string{"", newHook(t).taking(""), newHook(t).taking("approval, failure")} {
		n := nodetest.New(t, settings)
		n.Finish("a")
		n.Propose("a", "order")
		if bytes := queuedBytes(n); bytes != 0 {
			t.Errorf("with %q it queued %d bytes", settings, bytes)
		}
	}
}

func TestANodesQueueIsBounded(t *testing.T) {
	h := newHook(t)
	h.up.Store(true)
	n := nodetest.New(t, h.taking("task, proposal"))
	_, stop := serve(n)
	runToEnd(n, "name: first\nsteps: [{run: echo}]")
	h.next(t, "task", "first")
	stop()

	queue, large := nodeevents.Queue{Config: n.Config, DB: n.DB}, &api.Proposal{ID: "large", TaskName: strings.Repeat("x", nodeevents.MaxBytes/4)}
	for range 6 {
		n.Must(n.DB.Commit(func(tx *audit.Tx) error { return queue.ProposalChanges(tx.Tx, large) }))
	}
	if bytes := queuedBytes(n); bytes > nodeevents.MaxBytes {
		t.Errorf("it queues %d bytes", bytes)
	}
	serve(n)
	h.next(t, "gap", "have been removed")
	h.next(t, "proposal", "large")
}

func TestProblemsReachAWebhookAndTheMetrics(t *testing.T) {
	h := newHook(t)
	h.up.Store(true)
	n := nodetest.New(t, "name: pi\n"+h.taking("problems"))
	web, _ := serve(n)
	runToEnd(n, "name: look\nevery: 1h\nsteps: [{run: 'exit 1'}]")
	h.next(t, "problems", "1 of 1 schedules")

	link, err := web.Link(uint32(os.Getuid()), "ann")
	n.Must(err)
	consoletest.Visit(t, link.URL).Ask("metrics", nil).Is(t, 200, `hutch_schedules_failing{node="pi"} 1`, `hutch_disk_free_bytes{node="pi"} `)
	n.Must(n.Schedules.Remove(nodetest.Ann, "look", nil))
	h.next(t, "problems", "none")
}

func TestAProblemReachesAWebhookWithoutCredentials(t *testing.T) {
	h := newHook(t)
	h.up.Store(true)
	n := nodetest.New(t, "power: {meter: {command: 'echo no http://ada:hunter2@meter.test for hunter3 >&2; exit 1'}}\n"+h.taking("problems"))
	n.Must(n.Secrets.Set(api.Secret{Name: "METER", Value: "hunter3", Hosts: []api.Binding{{Host: "meter.test"}}}))
	for deadline := time.Now().Add(3 * time.Minute); !n.Problem("hunter2") && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	serve(n)
	h.next(t, "problems", "no http://***@meter.test for ***")
}

func TestASourcesErrorReachesAWebhookWithoutItsPassword(t *testing.T) {
	h := newHook(t)
	h.up.Store(true)
	complaint := "rtsp://ada:hunter2@camera.test/" + strings.Repeat("x", 180) // the last 200 bytes lack the URL's start
	n := nodetest.New(t, "sources: {camera: {command: 'echo "+complaint+" >&2; exit 1'}}\npolicy: [{source: camera}]\n"+h.taking("failure"))
	serve(n)
	runToEnd(n, "grants: [{source: camera}]\nsteps: [{run: echo}]")
	h.next(t, "task", "rtsp://***@camera.test/")
}
