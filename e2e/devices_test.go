package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
)

// homeAssistant stands in for the two routes of its REST API that the example uses.
type homeAssistant struct {
	states sync.Map // entity: state
	calls  chan string
}

func (h *homeAssistant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	entity := strings.TrimPrefix(r.URL.Path, "/api/states/")
	switch state, known := h.states.Load(entity); {
	case r.Header.Get("Authorization") != "Bearer long-lived-token":
		http.Error(w, "401: Unauthorized", http.StatusUnauthorized)
	case r.Method == http.MethodPost:
		body, _ := io.ReadAll(r.Body)
		h.calls <- r.URL.Path + " " + strings.TrimSpace(string(body))
		fmt.Fprint(w, "[]")
	case known:
		fmt.Fprintf(w, `{"entity_id":%q,"state":%q,"attributes":{}}`, entity, state)
	default:
		http.NotFound(w, r)
	}
}

// device listens to every topic of a broker.
type device struct {
	t      *testing.T
	conn   *mqtt.Conn
	heard  chan string // topic and payload
	echoes atomic.Int32
}

const echoTopic = "test/echo"

func newDevice(t *testing.T, options broker.Options) *device {
	t.Helper()
	conn, err := mqtt.Dial(t.Context(), options, mqtt.Client{ID: "device"})
	must(t, err)
	t.Cleanup(conn.Close)
	d := &device{t: t, conn: conn, heard: make(chan string, 8)}
	must(t, conn.Subscribe(t.Context(), "#", func(m mqtt.Message) {
		if m.Topic == echoTopic {
			d.echoes.Add(1)
		} else {
			d.heard <- m.Topic + " " + string(m.Payload)
		}
	}))
	return d
}

// unread counts the messages in heard. It first waits for a message of its own, which the broker delivers after any that it had already taken.
func (d *device) unread() int {
	d.t.Helper()
	before := d.echoes.Load()
	must(d.t, d.conn.Publish(d.t.Context(), mqtt.Message{Topic: echoTopic}))
	eventually(d.t, "the device hears itself", func() bool { return d.echoes.Load() > before })
	return len(d.heard)
}

func TestDeviceCommandsAreProposedAndSentOnce(t *testing.T) {
	t.Parallel()
	home, mosquitto := &homeAssistant{calls: make(chan string, 8)}, testpeer.Mosquitto(t)
	server := httptest.NewServer(home)
	t.Cleanup(server.Close)
	n := newNode(t, fmt.Sprintf("hosts: {homeassistant.local: {address: %q, plain_http: true}}\nbrokers: {farm: {url: %q}}",
		server.Listener.Addr(), mosquitto.URL()))
	runHomeAssistantExample(n, home)
	publishAndDecideByFilter(n, mosquitto)
}

func runHomeAssistantExample(n *node, home *homeAssistant) {
	t := n.t
	n.setSecret("HA_TOKEN", "long-lived-token", "--host", "homeassistant.local")
	example, err := filepath.Abs("../examples/home-assistant/task.yaml")
	must(t, err)
	home.states.Store("switch.bathroom_fan", "off")
	home.states.Store("sensor.bathroom_humidity", "unavailable")
	n.fails(1, []string{"run", example}, "nothing is proposed")
	for _, humidity := range []string{"75.5", "82"} {
		home.states.Store("sensor.bathroom_humidity", humidity)
		contains(t, n.ok("run", example), "Proposing to turn the fan on")
	}
	all := n.proposals()
	if len(all) != 2 {
		t.Fatalf("got %+v, want a proposal from each run", all)
	}
	older, newer := all[0].ID, all[1].ID
	n.fails(1, []string{"approve", older}, "it is withdrawn", "superseded by proposal "+newer, "sent nothing")
	contains(t, n.ok("proposals", newer), "switch.bathroom_fan", "Attached by the task itself", "sensor.json", "expires in 1")
	contains(t, n.ok("proposals", newer, "--attachment", "sensor.json"), `"state":"82"`)
	n.fails(1, []string{"proposals", newer, "--attachment", "other"}, "not found")
	equal(t, "calls before approval", len(home.calls), 0)

	n.ok("approve", newer)
	n.awaitProposal(all[1].Task, "sent")
	n.fails(1, []string{"approve", newer}, "it is sent already")
	equal(t, "calls", len(home.calls), 1)
	equal(t, "the call", <-home.calls, `/api/services/switch/turn_on {"entity_id":"switch.bathroom_fan"}`)

	existing(t, n.home+"/proposals/*.attachment")
	n.ok("prune", "--tasks")
	files, _ := filepath.Glob(n.home + "/proposals/*.attachment")
	equal(t, "attachments after pruning", len(files), 0)
}

func publishAndDecideByFilter(n *node, mosquitto *testpeer.Broker) {
	t := n.t
	valves := newDevice(t, broker.Options{URLs: []string{mosquitto.URL()}})

	contains(t, n.ok("policy", "test", "--write", "mqtt://farm/valves/*", "mqtt://farm/valves/1"), "write")
	n.ok(sh(`for topic in valves/1 valves/2 vents/1; do curl -fsS -H 'Prefer: respond-async' -d OPEN http://mqtt.hutch/farm/$topic; done`,
		"--write", "mqtt://farm/*/*")...)
	n.fails(1, []string{"approve", "--url", "*/valves/*"}, "mqtt://farm/valves/2", "OPEN", "add --yes")
	n.fails(1, []string{"approve", "--yes", "--task", ""}, "not empty")
	declined := n.onTerminal("approve", "--all")
	declined.expect("Approve these 3? [y/N]", "\n")
	equal(t, "the exit code after no", declined.exitCode(), 1)
	equal(t, "messages before approval", valves.unread(), 0)

	agreed := n.onTerminal("approve", "--url", "*/valves/*")
	agreed.expect("Approve these 2? [y/N]", "y\n")
	equal(t, "the exit code after yes", agreed.exitCode(), 0)
	eventually(t, "the device has both", func() bool { return valves.unread() == 2 })
	contains(t, <-valves.heard+", "+<-valves.heard, "valves/1 OPEN", "valves/2 OPEN")

	contains(t, n.run("deny", "--yes", "--older-than", "1h").stderr, "no proposal")
	equal(t, "denials", strings.Count(n.ok("deny", "--all", "--yes"), "is denied"), 1)
	equal(t, "further messages", valves.unread(), 0)
}
