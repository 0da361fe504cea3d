package bridge_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/operator"
	"github.com/hutch/hutch/sync/view"
)

// runForFleet runs a task as if it had been dispatched, and waits for its end.
func (b *board) runForFleet(keys string, result int) {
	spec, err := task.Parse("task.yaml", fmt.Appendf(nil, "%s\nsteps: [{run: 'echo %d > /out/result.json'}]", keys, result))
	b.Must(err)
	by := taskstore.Principal{UID: taskstore.FleetUID, Name: "fleet:admin"}
	submitted, err := b.Queue.Submit(b.T.Context(), by, api.Submission{Spec: *spec}, strings.NewReader(""))
	b.Must(err)
	eventually(b.T, "the task has ended", func() bool { return b.Tasks.Live(submitted.ID) == nil })
}

func TestAFollowerGetsEveryRunOnceAndInOrderThroughOutages(t *testing.T) {
	t.Parallel()
	f := newFleet(t, at(testpeer.Mosquitto(t).URL()))
	pi := f.join("pi", broker.Options{}, "")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { pi.Run(ctx) })

	// The follower has a server of its own, whose connections end with the hub, as they do with its process.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.hub.Load().API().ServeHTTP(w, r) }))
	defer server.Close()
	defer cancel()
	client, err := new(*f.admin.Identity).Connect(server.URL, "")
	check(t, err)
	results := make(chan string, 1000)
	reader := operator.EventReader{Kinds: []string{api.EventTask}, Follow: true, Trouble: func(error) {}}
	reader.Visit = func(e api.NodeEvent, _ json.RawMessage) error {
		results <- string(e.Task.Result)
		return nil
	}
	running.Go(func() { results <- fmt.Sprint("it gave up: ", reader.Read(ctx, client)) })
	want := func(from, to int) {
		for i := from; i <= to; i++ {
			select {
			case got := <-results:
				if got != fmt.Sprint(i) {
					t.Fatalf("got %s, want the result %d", got, i)
				}
			case <-time.After(3 * time.Minute):
				t.Fatalf("gave up waiting for the result %d", i)
			}
		}
	}
	pi.runForFleet("", 1)
	want(1, 1)

	f.stopHub()
	server.CloseClientConnections()
	const last = 60 // more than one report holds
	for i := 2; i <= last; i++ {
		pi.runForFleet("", i)
	}
	pi.reboot()
	f.startHub()
	want(2, last)

	pi.reboot()
	f.restartHub()
	server.CloseClientConnections()
	pi.runForFleet("name: look\nevery: 1h", last+1)
	want(last+1, last+1)
	eventually(t, "the hub has the schedule with its result", func() bool {
		schedules, _ := operator.Get[[]view.Schedule](ctx, f.admin, "/schedules")
		return len(schedules) == 1 && string(schedules[0].LastResult) == fmt.Sprint(last+1)
	})
}
