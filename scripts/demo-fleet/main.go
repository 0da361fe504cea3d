// Command demo-fleet shows a write that waits out an outage, with Mosquitto, a hub and two nodes on loopback.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"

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
	rig.Main(func(r *rig.Rig, _ []string) error {
		return r.WithFleet(func(f *rig.Fleet) error { return (&demo{Fleet: f, brokerGone: make(chan struct{})}).run() })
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

func (d *demo) run() error {
	shop := httptest.NewServer(d)
	defer shop.Close()
	tellStock := sync.OnceFunc(func() { close(d.brokerGone) })
	defer tellStock()

	heading("Mosquitto, a hub and two nodes, each enrolled with a one-time token")
	var athensErr, osloErr error
	d.athens, athensErr = d.Member("pi-athens", fmt.Sprintf(nodeConfig, "athens", shop.Listener.Addr()), d.Broker.URL())
	d.oslo, osloErr = d.Member("pi-oslo", fmt.Sprintf(nodeConfig, "oslo", shop.Listener.Addr()), d.Broker.URL())
	if err := errors.Join(athensErr, osloErr, os.WriteFile(d.Dir+"/task.yaml", taskFile, 0o600)); err != nil {
		return err
	}
	if err := d.show(d.Server, "fleet nodes"); err != nil {
		return err
	}
	heading("A signed command runs in a VM on each. The first run boots a template")
	if err := d.show(d.Server, "fleet run --all -- uname -sr"); err != nil {
		return err
	}

	heading("A task that reads, and then writes: task.yaml")
	fmt.Printf("%s\noperator$ hutch fleet run -d --label site=athens task.yaml\n", taskFile)
	task, err := d.Output("fleet", "run", "-d", "--label", "site=athens", "task.yaml")
	fmt.Println(task)
	if err != nil {
		return err
	}
	if err := awaitInTask(d.Server, []string{"fleet", "show", task}, func() bool { return d.asked.Load() > 0 }); err != nil {
		return err
	}
	heading("The broker is killed. The task goes on, and its write waits on the node")
	d.Broker.Stop()
	tellStock()
	var proposal string
	if err := awaitInTask(d.athens, []string{"show", task}, func() bool {
		proposal = pending(d.athens, "proposals")
		return proposal != ""
	}); err != nil {
		return err
	}
	if err := errors.Join(d.show(d.athens, "proposals"), d.show(d.Server, "fleet nodes", "fleet proposals"), d.expectOrders(0)); err != nil {
		return err
	}
	return d.restore(task, proposal)
}

func (d *demo) restore(task, proposal string) error {
	heading("The broker is back, and remembers nothing. The proposal reaches the hub")
	if err := d.Broker.Start(); err != nil {
		return err
	}
	if err := rig.Await(func() (bool, error) { return pending(d.Server, "fleet", "proposals") == proposal, nil }); err != nil {
		return err
	}
	if err := errors.Join(d.show(d.Server, "fleet proposals "+proposal), d.expectOrders(0)); err != nil {
		return err
	}
	heading("The operator's key approves it, and the node sends it once")
	if err := errors.Join(d.show(d.Server, "fleet approve "+proposal, "fleet wait "+task, "fleet logs "+task), d.expectOrders(1)); err != nil {
		return err
	}
	heading("The hub has both audit logs, with what happened during the outage")
	if err := errors.Join(d.athens.AwaitSynced(), d.oslo.AwaitSynced()); err != nil {
		return err
	}
	return d.show(d.Server, "fleet audit --task "+task, "fleet audit verify")
}

func (d *demo) expectOrders(want int64) error {
	got := d.orders.Load()
	fmt.Println("Orders at the shop:", got)
	if got != want {
		return fmt.Errorf("the shop should have %d orders", want)
	}
	return nil
}

// awaitInTask gives up if the task that a command shows ends first.
func awaitInTask(at *rig.Server, show []string, done func() bool) error {
	return rig.Await(func() (bool, error) {
		var task struct {
			Reason   string
			ExitCode *int `json:"exit_code"`
		}
		err := at.JSON(&task, show...)
		if task.ExitCode != nil {
			err = fmt.Errorf("the task ended early, with code %d: %s", *task.ExitCode, task.Reason)
		}
		return done(), err
	})
}

func pending(at *rig.Server, list ...string) string {
	var proposals []struct{ ID string }
	if at.JSON(&proposals, list...) != nil || len(proposals) == 0 {
		return ""
	}
	return proposals[0].ID
}

// show runs commands as if they were typed, until one fails.
func (d *demo) show(at *rig.Server, commands ...string) error {
	for _, command := range commands {
		fmt.Printf("%s$ hutch %s\n", map[*rig.Server]string{d.Server: "operator", d.athens: "pi-athens"}[at], command)
		cmd := at.Command(strings.Fields(command)...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("hutch %s: %w", command, err)
		}
	}
	return nil
}
