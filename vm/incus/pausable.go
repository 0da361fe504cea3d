package incus

import (
	"net"
	"sync"
)

// pausableConn is a connection whose reads can be paused. Data that a paused read has received is dropped if the connection closes.
type pausableConn struct {
	net.Conn
	changed        sync.Cond
	paused, closed bool
}

func newPausableConn(conn net.Conn) *pausableConn {
	return &pausableConn{Conn: conn, changed: sync.Cond{L: new(sync.Mutex)}}
}

func (c *pausableConn) set(flag *bool, to bool) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	*flag = to
	c.changed.Broadcast()
}

func (c *pausableConn) setPaused(paused bool) { c.set(&c.paused, paused) }

func (c *pausableConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for c.paused && !c.closed {
		c.changed.Wait()
	}
	if c.closed {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *pausableConn) Close() error {
	c.set(&c.closed, true)
	return c.Conn.Close()
}
