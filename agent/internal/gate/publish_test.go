package gate

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/testpeer"
)

const (
	mayPublish = "write: mqtt://farm/valves/**"
	openValve  = "POST http://mqtt.hutch/farm/valves/north%20bed/set"
)

// listen gives each message as "topic: payload".
func listen(t *testing.T, options broker.Options, id string) (*mqtt.Conn, <-chan string) {
	conn, heard := must(mqtt.Dial(t.Context(), options, mqtt.Client{ID: id})), make(chan string, 8)
	t.Cleanup(conn.Close)
	check(conn.Subscribe(t.Context(), "#", func(m mqtt.Message) { heard <- m.Topic + ": " + string(m.Payload) }))
	return conn, heard
}

// heardAll fails if a listener gets anything before a message of its own.
func heardAll(t *testing.T, conn *mqtt.Conn, heard <-chan string) {
	t.Helper()
	check(conn.Publish(t.Context(), mqtt.Message{Topic: "end"}))
	equal(t, "the next message", receive(t, heard), "end: ")
}

// passwordLine is what mosquitto_passwd would write.
func passwordLine(user, password string) string {
	const salt, rounds = "twelve bytes", 101
	hash := must(pbkdf2.Key(sha512.New, password, []byte(salt), rounds, sha512.Size))
	return fmt.Sprintf("%s:$7$%d$%s$%s\n", user, rounds, base64.StdEncoding.EncodeToString([]byte(salt)), base64.StdEncoding.EncodeToString(hash))
}

func TestAPublishGoesOnceAndIsNotRetained(t *testing.T) {
	n := newNode(t)
	server := testpeer.Mosquitto(t, "allow_anonymous false", "password_file "+n.file("passwords", passwordLine("hutch", marker)))
	n.configure(fmt.Sprintf("brokers: {farm: {url: %q, user: hutch, secret: TOKEN}}", server.URL()))
	options := broker.Options{URLs: []string{server.URL()}, Username: "hutch", Password: marker}
	device, heard := listen(t, options, "device")

	g := n.run(mayPublish)
	publish := g.start(openValve, "OPEN", "User-Agent: curl", "Content-Encoding: gzip")
	e := n.asking()
	equal(t, "url", e.URL, "mqtt://farm/valves/north%20bed/set")
	contains(t, e.Preview, "Topic: valves/north bed/set\nPayload:\n    OPEN")
	equal(t, "headers", len(e.Header), 0)
	heardAll(t, device, heard)

	n.bind(api.Binding{Host: "other.test"})
	n.decide(e, api.Approve)
	n.until(e.ID, func(e *approval.Entry) bool { return strings.Contains(e.Reason, "not bound to 127.0.0.1") })
	n.bind(api.Binding{Host: "127.0.0.1"})
	n.Proposals.Retry()
	publish.answer().is(204)
	equal(t, "the message", receive(t, heard), "valves/north bed/set: OPEN")

	g.stop()
	rewound := *g.task
	rewound.Attempt++
	n.boot(&rewound, Ledger{}).do(openValve, "OPEN").is(204)
	heardAll(t, device, heard)
	late, retained := listen(t, options, "late")
	heardAll(t, late, retained)
}

func TestAPublishThatIsNotAcknowledgedIsUnknown(t *testing.T) {
	n := newNode(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var connections atomic.Int32
	taken := make(chan string, 8)
	go func() { // a broker that fails once it has the publish
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			connections.Add(1)
			hello := must(packets.ReadPacket(conn)).(*packets.ConnectPacket)
			check(packets.NewControlPacket(packets.Connack).Write(conn))
			p := must(packets.ReadPacket(conn)).(*packets.PublishPacket)
			taken <- fmt.Sprintf("clean %t, qos %d, retain %t", hello.CleanSession, p.Qos, p.Retain)
			conn.Close()
		}
	}()
	n.configure(fmt.Sprintf(`brokers: {farm: {url: "mqtt://%s"}}`, listener.Addr()))
	g := n.run(mayPublish)
	publish := g.start(openValve, "OPEN")
	n.decide(n.asking(), api.Approve)
	equal(t, "error", publish.answer().is(502, "may or may not").own.Error, "unknown")
	equal(t, "the publish", receive(t, taken), "clean true, qos 1, retain false")
	g.do(openValve, "OPEN").is(502, "hutch settle")
	equal(t, "connections", connections.Load(), 1)
}

func TestAPublishThatCouldNeverGoIsNotProposed(t *testing.T) {
	n := newNode(t)
	n.configure("brokers: {farm: {url: mqtt://broker.test}}")
	g := n.run("write: mqtt://*/valves/**")
	g.do("POST http://mqtt.hutch/frm/valves/1", "OPEN").is(403, "did you mean farm?")
	g.do("POST http://mqtt.hutch/farm/locks/1", "OPEN").is(403, "- write: mqtt://farm/locks/1")
	g.do(openValve+"?retain=true", "OPEN").is(400, "never retained")
	g.do(openValve, strings.Repeat("x", mqtt.MaxPayload+1)).is(413, "128KiB")
	equal(t, "proposals", n.proposals(), 0)
}
