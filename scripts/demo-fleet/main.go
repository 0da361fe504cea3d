// Command demo-fleet shows a write that waits out an outage, with Mosquitto, a hub and two nodes on loopback.
package main

import (
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hutch/hutch/scripts/internal/must"
	"github.com/hutch/hutch/scripts/internal/rig"
)

//go:embed task.yaml
var taskFile []byte

const nodeConfig = `name: pi-%[1]s
labels: {site: %[1]s}
hosts: {shop.test: {address: %[2]q}}
policy:
  - read: http://shop.test/stock
  - write: POST http://shop.test/orders
`

type demo struct {
	*rig.Fleet
	athens, oslo *rig.Server

	// The shop tells its stock only once the broker is gone, so that the write is proposed offline.
	asked, orders atomic.Int64
	brokerGone    chan struct{}
}

func main() {
	rig.Main(func(r *rig.Rig, _ []string) {
		r.WithFleet(func(f *rig.Fleet) { (&demo{Fleet: f, brokerGone: make(chan struct{})}).run() })
	})
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

func (d *demo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		fmt.Fprintln(w, "order", d.orders.Add(1), "is placed")
		return
	}
	d.asked.Add(1)
	<-d.brokerGone
	fmt.Fprintln(w, "olives: 0 crates")
}

func (d *demo) run() {
	shop := httptest.NewServer(d)
	defer shop.Close()
	tellStock := sync.OnceFunc(func() { close(d.brokerGone) })
	defer tellStock()

	heading("Mosquitto, a hub and two nodes, each enrolled with a one-time token")
	d.athens = d.Member("pi-athens", fmt.Sprintf(nodeConfig, "athens", shop.Listener.Addr()), d.Broker.URL())
	d.oslo = d.Member("pi-oslo", fmt.Sprintf(nodeConfig, "oslo", shop.Listener.Addr()), d.Broker.URL())
	d.Write("task.yaml", taskFile)
	d.show(d.Server, "fleet nodes")
	heading("A signed command runs in a VM on each. The first run boots a template")
	d.show(d.Server, "fleet run --all -- uname -sr")

	heading("A task that reads, and then writes: task.yaml")
	fmt.Printf("%s\noperator$ hutch fleet run -d --label site=athens task.yaml\n", taskFile)
	task := d.Run("fleet", "run", "-d", "--label", "site=athens", "task.yaml")
	fmt.Println(task)
	awaitInTask(d.Server, []string{"fleet", "show", task}, func() bool { return d.asked.Load() > 0 })
	heading("The broker is killed. The task goes on, and its write waits on the node")
	d.Broker.Stop()
	tellStock()
	var proposal string
	awaitInTask(d.athens, []string{"show", task}, func() bool {
		proposal = pending(d.athens, "proposals")
		return proposal != ""
	})
	d.show(d.athens, "proposals")
	d.show(d.Server, "fleet nodes", "fleet proposals")
	d.expectOrders(0)

	heading("The broker is back, and remembers nothing. The proposal reaches the hub")
	must.Do(d.Broker.Start())
	rig.Await(func() bool { return pending(d.Server, "fleet", "proposals") == proposal })
	d.show(d.Server, "fleet proposals "+proposal)
	d.expectOrders(0)
	heading("The operator's key approves it, and the node sends it once")
	d.show(d.Server, "fleet approve "+proposal, "fleet wait "+task, "fleet logs "+task)
	d.expectOrders(1)
	heading("The hub has both audit logs, with what happened during the outage")
	d.athens.AwaitSynced()
	d.oslo.AwaitSynced()
	d.show(d.Server, "fleet audit --task "+task, "fleet audit verify")
}

func (d *demo) expectOrders(want int64) {
	got := d.orders.Load()
	fmt.Println("Orders at the shop:", got)
	if got != want {
		must.Failf("the shop should have %d orders", want)
	}
}

// awaitInTask gives up if the task that a command shows ends first.
func awaitInTask(at *rig.Server, show []string, done func() bool) {
	rig.Await(func() bool {
		var task struct {
			Reason   string
			ExitCode *int `json:"exit_code"`
		}
		at.JSON(&task, show...)
		if task.ExitCode != nil {
			must.Failf("the task ended early, with code %d: %s", *task.ExitCode, task.Reason)
		}
		return done()
	})
}

// pending returns the id of the first proposal that a command lists, or "".
func pending(at *rig.Server, list ...string) string {
	var proposals []struct{ ID string }
	if must.Catch(func() { at.JSON(&proposals, list...) }) != nil || len(proposals) == 0 {
		return ""
	}
	return proposals[0].ID
}

// show runs commands as if they were typed.
func (d *demo) show(at *rig.Server, commands ...string) {
	prompt := map[*rig.Server]string{d.Server: "operator$", d.athens: "pi-athens$"}[at]
	for _, command := range commands {
		if err := at.Show(prompt, strings.Fields(command)...).Run(); err != nil {
			must.Failf("hutch %s: %w", command, err)
		}
	}
}
