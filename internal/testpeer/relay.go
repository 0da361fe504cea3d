package testpeer

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
)

// QuietAddr returns a free loopback address below the ports that the kernel
// hands out, so that it stays free while its server is down.
func QuietAddr() (addr string, err error) {
	for range 100 {
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10_000+rand.IntN(20_000))); err == nil {
			return listener.Addr().String(), listener.Close()
		}
	}
	return "", err
}

// Relay stands for a link to a server: it counts the bytes, and can be cut.
type Relay struct {
	Addr     string
	Up, Down atomic.Int64 // toward the server, and from it
	cutAt    atomic.Int64 // of Down, unless it is 0
	cutAtUp  atomic.Int64 // likewise, of Up
	listener net.Listener
	held     sync.RWMutex // locked while nothing may pass

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

// NewRelay passes connections on to target until Close.
func NewRelay(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{Addr: listener.Addr().String(), listener: listener}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			r.connect(client, target)
		}
	}()
	return r, nil
}

func (r *Relay) connect(client net.Conn, target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.cut {
		if server, err := net.Dial("tcp", target); err == nil {
			r.conns = append(r.conns, client, server)
			go r.pass(server, client, &r.Up)
			go r.pass(client, server, &r.Down)
			return
		}
	}
	client.Close()
}

func (r *Relay) pass(to, from net.Conn, total *atomic.Int64) {
	_, _ = io.Copy(counted{to, total, r}, from)
	to.Close()
}

type counted struct {
	to    io.Writer
	total *atomic.Int64
	relay *Relay
}

func (c counted) Write(p []byte) (int, error) {
	r := c.relay
	r.held.RLock()
	c.total.Add(int64(len(p)))
	r.held.RUnlock()
	if at := r.cutAt.Load(); at > 0 && r.Down.Load() >= at && r.cutAt.CompareAndSwap(at, 0) {
		r.Cut()
	}
	if at := r.cutAtUp.Load(); at > 0 && r.Up.Load() >= at && r.cutAtUp.CompareAndSwap(at, 0) {
		r.Cut()
	}
	return c.to.Write(p)
}

// Bytes is how many have passed, both ways.
func (r *Relay) Bytes() int64 { return r.Up.Load() + r.Down.Load() }

// Cut ends all connections, and lets in no new one until Mend.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		conn.Close()
	}
	r.cut, r.conns = true, nil
}

// CutAfter calls Cut once so many more bytes have come from the server.
func (r *Relay) CutAfter(bytes int64) { r.cutAt.Store(r.Down.Load() + bytes) }

// CutAfterUp calls Cut once so many more bytes have gone toward the server.
func (r *Relay) CutAfterUp(bytes int64) { r.cutAtUp.Store(r.Up.Load() + bytes) }

// Mend lets connections in again.
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = false
}

// Hold lets nothing pass until Release, and ends no connection.
func (r *Relay) Hold() { r.held.Lock() }

// Release undoes Hold.
func (r *Relay) Release() { r.held.Unlock() }

// Close ends the relay.
func (r *Relay) Close() {
	r.listener.Close()
	r.Cut()
}
