package bridge_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/sync/hub"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

func TestTheHubShowsAScheduleThatWaitsForAMessage(t *testing.T) {
	t.Parallel()
	f, devices := newFleet(t, at(testpeer.Mosquitto(t).URL())), testpeer.Mosquitto(t)
	b := f.join("pi", broker.Options{}, "policy: [source: door]\nbrokers: {home: {url: '"+devices.URL()+"'}}\nsources: {door: {mqtt: 'mqtt://home/door'}}")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	defer running.Wait()
	defer stop()

	sent := b.send(message.KindDispatch, message.Dispatch{Task: json.RawMessage(`{"name": "watch", "on": ["door"], "steps": [{"run": "true"}]}`)})
	b.await(sent, report.Done, "")
	if tasks, err := f.hub.Load().Tasks.List(hub.Filter{All: true, Limit: 10}); err != nil || len(tasks.Items) > 0 {
		t.Errorf("the hub expects the tasks %+v: %v", tasks.Items, err)
	}
	shows := func(problem string) func() bool {
		return func() bool {
			listed := f.hub.Load().Nodes.Schedules(hub.Selector{})
			return len(listed) == 1 && slices.Equal(listed[0].On, []string{"door"}) && strings.Contains(listed[0].Problem, problem)
		}
	}
	eventually(t, "the hub lists the schedule", shows(""))
	devices.Stop()
	eventually(t, "the hub says that its broker is lost", shows("source door: broker home"))
}
