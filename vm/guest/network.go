package guest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"time"

	"github.com/hutch/hutch/internal/pgrelay"
	"github.com/hutch/hutch/internal/pgwire"
	"github.com/hutch/hutch/vm/channel"
)

// network is the whole world as a task sees it: every name resolves, every
// address answers, and what is said there goes to the host.
type network struct {
	host     *hostLink
	resolver resolver
	ca       *certificateAuthority
	tls      *tls.Config
	http     connQueue
	postgres pgrelay.Relay
}

func startNetwork(host *hostLink, ca *certificateAuthority) error {
	listener, err := captureAll()
	if err != nil {
		return err
	}
	queries, err := net.ListenPacket("udp", resolverAddress+":53")
	if err != nil {
		return err
	}
	n := newNetwork(host, ca, listener)
	go n.resolver.serve(queries)
	go acceptForever(listener, n.route)
	return nil
}

// newNetwork returns one that is ready to route the listener's connections.
func newNetwork(host *hostLink, ca *certificateAuthority, listener net.Listener) *network {
	n := &network{
		host: host, ca: ca,
		resolver: resolver{addresses: map[string][4]byte{}, byAddress: map[netip.Addr]string{}},
		http:     connQueue{Listener: listener, conns: make(chan net.Conn)},
	}
	n.tls = &tls.Config{
		NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}, // the fast ones will do, as this TLS stays inside the VM
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return n.ca.certificateFor(cmp.Or(hello.ServerName, n.dialled(hello.Conn).Host))
		},
	}
	n.postgres.Restored, n.postgres.TLS = channel.ErrRestored, n.tls.Clone()
	n.postgres.TLS.NextProtos = nil
	n.postgres.Open = func(login pgwire.Login) (io.ReadWriteCloser, error) {
		return host.open(context.Background(), channel.KindPostgres, login)
	}
	n.tls.GetConfigForClient = n.checkProtocols
	go serveHTTP(n.http, host, &n.resolver, n.refuseHTTP2)
	return n
}

func acceptForever(listener net.Listener, serve func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		go serve(conn)
	}
}

func (n *network) dialled(conn net.Conn) channel.Endpoint {
	address := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	return channel.Endpoint{Host: n.resolver.host(address.Addr()), Port: int(address.Port())}
}

var startsLikeHTTP = regexp.MustCompile(`^[A-Za-z-]+( [/*hH].*| ?$)`)

// route passes a connection to the host as HTTP if it looks like HTTP or TLS, and as statements if it is a PostgreSQL
// client's. Anything else goes as raw bytes, which the host refuses unless a tcp grant names the endpoint.
func (n *network) route(tcp net.Conn) {
	const tlsHandshake = 0x16
	conn := peekableConn{tcp.(*net.TCPConn), bufio.NewReaderSize(tcp, 64)}
	endpoint := n.dialled(conn)
	var route channel.Route
	if stream, err := n.host.ask(context.Background(), channel.KindRoute, endpoint, &route); err == nil {
		stream.Close()
	}
	if route.Raw {
		n.tunnel(conn, endpoint)
		return
	}
	if endpoint.Port != 80 && endpoint.Port != 443 {
		// In some protocols the server speaks first.
		_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
	}
	_, err := conn.ahead.Peek(1)
	_ = conn.SetReadDeadline(time.Time{})
	start, _ := conn.ahead.Peek(conn.ahead.Buffered())
	switch {
	case err == nil && start[0] == tlsHandshake:
		n.http.conns <- tls.Server(conn, n.tls)
	case pgrelay.Recognises(start):
		n.postgres.Serve(conn, endpoint.Host, endpoint.Port)
	case bytes.HasPrefix(start, []byte("PRI * HTTP/2")):
		n.refuseHTTP2(conn)
	case startsLikeHTTP.Match(start):
		n.http.conns <- conn
	default:
		n.tunnel(conn, endpoint)
	}
}

func (n *network) tunnel(conn peekableConn, endpoint channel.Endpoint) {
	stream, err := n.host.ask(context.Background(), channel.KindTCP, endpoint, &struct{}{})
	if err != nil {
		conn.reset()
		return
	}
	channel.Splice(conn, resetOnError{stream, conn})
}

// peekableConn is a connection whose first bytes can be read twice.
type peekableConn struct {
	tcpConn
	ahead *bufio.Reader
}

// tcpConn leaves out TCPConn.WriteTo, which would read past what was peeked.
type tcpConn interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

func (c peekableConn) Read(p []byte) (int, error) { return c.ahead.Read(p) }

// reset closes so that the client sees an error, not a clean end.
func (c peekableConn) reset() {
	_ = c.SetLinger(0)
	c.Close()
}

// resetOnError passes a stream's failure on to its client.
type resetOnError struct {
	*channel.Stream
	client peekableConn
}

func (r resetOnError) Read(p []byte) (int, error) {
	n, err := r.Stream.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.client.reset()
	}
	return n, err
}

// connQueue is a listener for connections that were accepted elsewhere.
type connQueue struct {
	net.Listener
	conns chan net.Conn
}

func (h connQueue) Accept() (net.Conn, error) { return <-h.conns, nil }
