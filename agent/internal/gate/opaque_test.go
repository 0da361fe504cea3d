package gate

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/vm/channel"
)

// counter starts a TCP server that answers only once its client has sent everything.
func counter(t *testing.T) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				count, _ := io.Copy(io.Discard, conn)
				fmt.Fprint(conn, count, " bytes")
			}()
		}
	}()
	return listener.Addr().String()
}

func (p *pending) talk(text string) string {
	if err := p.Receive(new(struct{})); err != nil {
		return "error: " + err.Error()
	}
	must(io.WriteString(p, text))
	check(p.CloseWrite())
	return string(must(io.ReadAll(p)))
}

// connections waits for a guest's streams to end, and sums up their records.
func (n *node) connections(g *guest) (summary string) {
	g.awaitWaits(0)
	for _, r := range n.records(audit.Connection) {
		summary += fmt.Sprintf("%s %d %d/%d; ", r.URL, r.Status, *r.Sent, *r.Received)
	}
	return summary
}

func TestEachTCPConnectionAsks(t *testing.T) {
	n := newNode(t)
	n.list("db.test", counter(t), "")
	g := n.run("tcp: db.test:5432")
	db := channel.Endpoint{Host: "db.test", Port: 5432}
	for endpoint, raw := range map[channel.Endpoint]bool{db: true, {Host: "db.test", Port: 443}: false, {Host: "a b"}: false} {
		var route channel.Route
		check(g.open(channel.KindRoute, endpoint).Receive(&route))
		equal(t, fmt.Sprint(endpoint), route.Raw, raw)
	}

	results := make(chan string, 2)
	for range 2 {
		conn := g.open(channel.KindTCP, db)
		go func() { results <- conn.talk("ping") }()
	}
	g.awaitWaits(2)
	equal(t, "traffic before approval", n.traffic(), "")
	n.decide(n.asking(), api.Approve)
	equal(t, "the approved one", receive(t, results), "4 bytes")
	n.decide(n.asking(), api.Deny)
	contains(t, receive(t, results), "denied by ada")
	equal(t, "audited", n.connections(g), "tcp://db.test:5432 0 4/7; ")
}

func TestStandingApprovalOfLiteralAddresses(t *testing.T) {
	n := newNode(t)
	n.route("192.0.2.7:502", counter(t))
	n.route("[2001:db8::7]:9", counter(t))
	grants := []string{"tcp: 192.0.2.7:* + approvers: 0", `tcp: "[2001:db8::7]:9" + approvers: 0`}
	n.configure(policy(grants...))
	g := n.run(grants...)
	talk := func(host string, port int) string {
		defer g.awaitWaits(0)
		return g.open(channel.KindTCP, channel.Endpoint{Host: host, Port: port}).talk("hello")
	}
	equal(t, "IPv4", talk("192.0.2.7", 502), "5 bytes")
	equal(t, "IPv6", talk("2001:db8::7", 9), "5 bytes")
	contains(t, talk("192.0.2.7", 503), "no route to host")
	equal(t, "audited", n.connections(g), "tcp://192.0.2.7:502 0 5/7; tcp://[2001:db8::7]:9 0 5/7; tcp://192.0.2.7:503 502 0/0; ")
}

func TestASilentUpstreamDoesNotOutlastItsGuest(t *testing.T) {
	n := newNode(t)
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	n.list("db.test", silent.Addr().String(), "")
	g := n.run("tcp: db.test:1")
	conn := g.open(channel.KindTCP, channel.Endpoint{Host: "db.test", Port: 1})
	n.decide(n.asking(), api.Approve)
	check(conn.Receive(new(struct{})))
	conn.Finish(nil)
	equal(t, "audited", n.connections(g), "tcp://db.test:1 0 0/0; ")
}

// absolute gives a client's first request the absolute URL that a guest would.
type absolute struct {
	*pending
	started bool
}

func (a *absolute) Write(p []byte) (int, error) {
	if a.started {
		return a.pending.Write(p)
	}
	a.started = true
	_, err := fmt.Fprintf(a.pending, "GET https://a.test%s", p[len("GET "):])
	return len(p), err
}

func TestEachWebSocketAsks(t *testing.T) {
	n := newNode(t)
	a := n.https("a.test", websocket.Handler(func(conn *websocket.Conn) {
		fmt.Fprintf(conn, "%s %s", conn.Request().Header.Get("Authorization"), lineFrom(bufio.NewReader(conn)))
		_, _ = io.Copy(io.Discard, conn)
	}).ServeHTTP)
	n.bind(api.Binding{Host: "a.test"})
	const line = "websocket: wss://a.test/live + secret: TOKEN"
	g := n.run(line)
	chat := func() <-chan string {
		heard, stream := make(chan string, 1), g.open(channel.KindHTTP, channel.Request{})
		go func() {
			defer stream.Close()
			conn, err := websocket.NewClient(must(websocket.NewConfig("wss://a.test/live", "https://a.test")), &absolute{pending: stream})
			if err != nil {
				heard <- err.Error()
				return
			}
			must(io.WriteString(conn, "hello\n"))
			heard <- lineFrom(bufio.NewReader(conn))
		}()
		return heard
	}
	heard := chat()
	e := n.asking()
	equal(t, "sent before approval", a.log(), "")
	n.decide(e, api.Approve)
	equal(t, "message", receive(t, heard), "Bearer "+blanked+" hello\n")
	contains(t, n.connections(g), "https://a.test/live 101 12/")
	contains(t, n.logOf("https://a.test/live"), `"blanked":true`)

	heard = chat()
	n.decide(n.asking(), api.Deny)
	equal(t, "denied", receive(t, heard), websocket.ErrBadStatus.Error())

	n.configure(policy(line + " + approvers: 0"))
	contains(t, receive(t, chat()), "hello")
	g.do("GET https://a.test/live", "x", "Connection: Upgrade", "Upgrade: websocket").is(400, "cannot have a body")
	g.do("GET https://a.test/live", "", "Connection: Upgrade", "Upgrade: websocket").is(http.StatusBadRequest) // the upstream's own refusal
	equal(t, "handshakes", len(a.requests()), 3)
}
