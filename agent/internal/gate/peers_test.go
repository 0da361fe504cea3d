package gate

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/testpeer"
	"github.com/hutch/hutch/vm/channel"
)

// guest plays a VM, at the far end of a real channel.
type guest struct {
	t       *testing.T
	task    *Task
	session *Session
	link    *channel.Session
	stop    func()
	lastID  atomic.Uint64
	hints   chan api.Refusal
}

func (g *guest) Task() *Task { return g.task }

func (g *guest) Refused(hint api.Refusal) {
	select {
	case g.hints <- hint:
	default:
	}
}

func (g *guest) Checkpoint(_ context.Context, name string) error {
	if name == "taken" {
		return fmt.Errorf("%s is taken", name)
	}
	return nil
}

func (n *node) run(grants ...string) *guest { return n.boot(n.task(grants...), Ledger{}) }

func (n *node) boot(task *Task, ledger Ledger) *guest {
	n.tasks.Store(task.ID, task)
	g := &guest{t: n.t, task: task, hints: make(chan api.Refusal, 1)}
	g.session = n.Open(g, ledger)
	var ends [2]net.Conn
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "channel")
		ends[i] = must(net.FileConn(file))
		file.Close()
	}
	links := make(chan *channel.Session, 1)
	go func() { _ = channel.Serve(ends[1], func(s *channel.Session) { links <- s }, nil) }()
	host := must(channel.Connect(n.t.Context(), ends[0], 512, g.session.Serve))
	g.link = <-links
	g.stop = func() { host.Close(); g.session.Close(); ends[1].Close() }
	n.t.Cleanup(g.stop)
	return g
}

// pending is a request whose reply has not been read.
type pending struct {
	t *testing.T
	*channel.Stream
	reader *bufio.Reader
}

func (g *guest) open(kind channel.Kind, message any) *pending {
	ctx, cancel := context.WithTimeout(context.Background(), hangTimeout)
	g.t.Cleanup(cancel)
	stream := must(g.link.Open(ctx, kind, message))
	return &pending{g.t, stream, bufio.NewReader(stream)}
}

func (g *guest) raw(intro channel.Request, request string) *pending {
	p := g.open(channel.KindHTTP, intro)
	_, _ = io.WriteString(p, request) // a refusal need not wait for all of it
	return p
}

// wire spells out a request such as "GET https://a.test/".
func wire(request, body string, header ...string) string {
	if body != "" {
		header = append(slices.Clip(header), fmt.Sprint("Content-Length: ", len(body)))
	}
	return strings.Join(slices.Concat([]string{request + " HTTP/1.1"}, header, []string{"", body}), "\r\n")
}

func (g *guest) start(request, body string, header ...string) *pending {
	return g.raw(channel.Request{ID: g.lastID.Add(1)}, wire(request, body, header...))
}

func (g *guest) do(request, body string, header ...string) *answer {
	g.t.Helper()
	return g.start(request, body, header...).answer()
}

// awaitWaits returns once so many of the guest's clients wait for a person.
func (g *guest) awaitWaits(count int) {
	g.t.Helper()
	for {
		waiting, changed := g.session.Waiting()
		if len(waiting.Proposals) == count && !waiting.Idle.IsZero() {
			return
		}
		receive(g.t, changed)
	}
}

func (p *pending) head() *http.Response {
	p.t.Helper()
	reply, err := http.ReadResponse(p.reader, nil)
	if err != nil {
		p.t.Fatalf("no reply: %v", err)
	}
	return reply
}

// answer is a reply, read as far as it goes.
type answer struct {
	t               *testing.T
	status          int
	header, trailer http.Header
	body            string
	cut             error
	own             explanation // if hutch made it
}

func (p *pending) answer() *answer {
	p.t.Helper()
	defer p.Close()
	reply := p.head()
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	a := &answer{t: p.t, status: reply.StatusCode, header: reply.Header, trailer: reply.Trailer, body: string(body), cut: err}
	if own := a.header.Get(ownHeader); own != "" && own != "rehearsed" && a.header.Get("Content-Type") == "application/json" {
		check(json.Unmarshal(body, &a.own))
	}
	return a
}

func (a *answer) is(status int, parts ...string) *answer {
	a.t.Helper()
	if a.status != status || a.cut != nil {
		a.t.Errorf("got %d %.600q (%v), want %d", a.status, a.body, a.cut, status)
	}
	contains(a.t, a.body, parts...)
	return a
}

// upstream is a loopback server that remembers its requests.
type upstream struct {
	*httptest.Server
	address string

	mu   sync.Mutex
	seen []*http.Request
}

func (u *upstream) remembering(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		u.seen = append(u.seen, r.Clone(context.Background()))
		u.mu.Unlock()
		handler(w, r)
	}
}

func (u *upstream) requests() []*http.Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.seen)
}

func (u *upstream) last() *http.Request { return u.requests()[len(u.requests())-1] }

// log is the method and target of each request.
func (u *upstream) log() string {
	var all []string
	for _, r := range u.requests() {
		all = append(all, r.Method+" "+r.RequestURI)
	}
	return strings.Join(all, ", ")
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s", r.Method, r.RequestURI, body)
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func http1(s *httptest.Server) { s.EnableHTTP2, s.TLS.NextProtos = false, []string{"http/1.1"} }

// eachProtocol runs a test against an upstream with HTTP/2 and one without.
func eachProtocol(t *testing.T, test func(t *testing.T, protocol func(*httptest.Server))) {
	t.Parallel()
	t.Run("HTTP1", func(t *testing.T) { test(t, http1) })
	t.Run("HTTP2", func(t *testing.T) { test(t, func(*httptest.Server) {}) })
}

// unlisted starts an HTTPS server, and writes its certificate to NAME.pem.
func (n *node) unlisted(name string, handler http.HandlerFunc, options ...func(*httptest.Server)) *upstream {
	u := new(upstream)
	server, certificate, err := testpeer.NewTLSServer(u.remembering(handler), name)
	check(err)
	n.file(name+".pem", string(certificate))
	server.Config.ErrorLog = log.New(new(bytes.Buffer), "", 0)
	for _, option := range options {
		option(server)
	}
	server.StartTLS()
	n.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	u.Server, u.address = server, server.Listener.Addr().String()
	return u
}

func (n *node) https(name string, handler http.HandlerFunc, options ...func(*httptest.Server)) *upstream {
	u := n.unlisted(name, handler, options...)
	n.list(name, u.address, "ca: "+name+".pem")
	return u
}

func (n *node) plain(handler http.HandlerFunc) *upstream {
	u := new(upstream)
	u.Server = httptest.NewServer(u.remembering(handler))
	n.t.Cleanup(u.Close)
	u.address = u.Listener.Addr().String()
	return u
}
