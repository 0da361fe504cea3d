package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testpeer"
)

type fleetEvent struct {
	Cursor, Kind, Node string
	Task               struct {
		ID, State   string
		Result      json.RawMessage
		ResultError string `json:"result_error"`
	}
}

func TestResultsReachAFollowerOfTheFleetsEvents(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	n := f.enrol(newNode(t, ""), "pi")

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	follower := f.command(ctx, "fleet", "events", "--json", "-f", "--kind", "task")
	stdout, err := follower.StdoutPipe()
	must(t, err)
	complaints, err := follower.StderrPipe()
	must(t, err)
	f.stop()
	must(t, follower.Start())
	defer func() {
		cancel()
		_ = follower.Wait() // it is killed
	}()
	complaint, _ := bufio.NewReader(complaints).ReadString('\n')
	contains(t, complaint, "no hub is running", "trying again")
	f.start()
	lines := bufio.NewScanner(stdout)
	next := func() (e fleetEvent) {
		equal(t, "the follower goes on", lines.Scan(), true)
		must(t, json.Unmarshal(lines.Bytes(), &e))
		return e
	}

	f.awaitNode("pi", "online")
	const script = `echo noise; printf '\357\273\277{"n":\r\n12345678901234567890123}' >/out/result.json; exit 3`
	ran := f.run(dispatch(script, "--json", "--node", "pi")...)
	equal(t, "the exit code", ran.code, 3)
	equal(t, "standard output is one JSON value", json.Valid([]byte(ran.stdout)), true)
	contains(t, ran.stdout, `"n": 12345678901234567890123`)
	contains(t, ran.stderr, "noise")
	first := next()
	equal(t, "the event's result", string(first.Task.Result), `{"n":12345678901234567890123}`)
	contains(t, n.ok("ps", "--all", "--json"), `"n": 12345678901234567890123`)
	contains(t, n.ok("show", first.Task.ID), `{"n":12345678901234567890123}`)

	f.kill()
	local := n.ok(sh("ln -s /etc/passwd /out/result.json", "--json")...)
	contains(t, local, `"state": "succeeded"`, "/out/result.json is not taken: it links outside the folder")
	f.start()
	contains(t, next().Task.ResultError, "it links outside the folder")

	later := f.ok("fleet", "events", "--kind", "task", "--after", first.Cursor)
	contains(t, later, "it links outside the folder")
	equal(t, "the first event comes again", strings.Contains(later, first.Task.ID), false)
	contains(t, f.ok("fleet", "events"), "joined", "online", "failed with exit code 3")
	equal(t, "what comes after now", f.ok("fleet", "events", "--kind", "task", "--after", "now"), "")
	f.fails(1, []string{"fleet", "events", "-f", "--after", "2-000000000000"}, "from before a restore", "go on after 0")
	f.fails(1, []string{"fleet", "events", "--after", ""}, "--after is empty")
}

func TestAHubsWebhookAndMetricsTellOfANode(t *testing.T) {
	t.Parallel()
	posted := make(chan string, 100)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var e fleetEvent
		_ = json.NewDecoder(r.Body).Decode(&e)
		posted <- e.Kind + " " + e.Node
	}))
	defer hook.Close()
	next := func() (event string) {
		eventually(t, "the webhook has an event", func() bool { return len(posted) > 0 })
		return <-posted
	}
	f := stoppedFleet(t, testpeer.Mosquitto(t))
	f.ok("hub", "init", "--broker", f.broker.URL())
	writeFile(t, f.home+"/hub/hutch.yaml", "console: {webhooks: [{url: '"+hook.URL+"', format: json, kinds: [joined, offline, failure]}]}")
	f.start()
	n := stoppedNode(t, "power: {battery_meter: {command: echo 41.6}}")
	sensors := t.TempDir()
	must(t, os.MkdirAll(sensors+"/class/thermal/thermal_zone0", 0o755))
	writeFile(t, sensors+"/class/thermal/thermal_zone0/temp", "48300")
	n.env = append(n.env, "HOST_SYS="+sensors)
	n.start()
	f.enrol(n, "pi")
	equal(t, "the first event", next(), "joined pi")

	console, _, _ := strings.Cut(f.ok("console", "--hub"), "#")
	eventually(t, "the hub's metrics have the node's readings", func() bool {
		reply, err := http.Get(console[strings.Index(console, "http://"):] + "metrics")
		must(t, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		must(t, err)
		contains(t, string(page), `hutch_schedules_failing{node="pi"} 0`, `hutch_disk_free_bytes{node="pi"} `)
		return strings.Contains(string(page), `hutch_battery_percent{node="pi"} 42`) &&
			strings.Contains(string(page), `hutch_temperature_celsius{node="pi"} 48`+"\n")
	})

	f.stop()
	n.kill()
	f.start()
	equal(t, "the event after a restart", next(), "offline pi")
}
