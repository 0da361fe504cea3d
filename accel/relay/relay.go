// Package relay runs in a guest, between vAccel's clients and the channel. It
// makes their connections and ids outlast a snapshot.
//
// Whenever a task's vAccel sessions change, the node sends the relay a memo: the table of their ids. The relay keeps it in
// guest memory, so a checkpoint saves the table with the VM. After a restore, the relay sends it back before the first call.
package relay

import (
	"bufio"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/accel/internal/rpc"
)

const (
	// idleStreamTimeout is how long a stream is kept for the next call. While it is open, the task cannot be parked.
	idleStreamTimeout = time.Second
	// maxReplayed is the largest call that is sent again after a restore. More passes straight through.
	maxReplayed = 16 << 20
)

// Relay serves all the clients in one guest. Set the exported fields before Serve.
type Relay struct {
	// Open starts a stream to the node.
	Open func() (io.ReadWriteCloser, error)
	// Restored is the error of a stream that a restore has cut.
	Restored error

	mu      sync.Mutex
	memo    []byte // its whole frame
	version uint32
}

// Serve passes on one client's calls, one at a time, until it leaves.
func (r *Relay) Serve(client net.Conn) {
	c := &connection{Relay: r, client: client, fromClient: bufio.NewReader(client)}
	defer client.Close()
	defer c.closeStream()
	for c.awaitCall() == nil && c.forwardCall() == nil {
	}
}

type connection struct {
	*Relay
	client     net.Conn
	fromClient *bufio.Reader
	node       io.ReadWriteCloser // nil while there is no stream
	fromNode   *bufio.Reader
	call       []byte // the frames that can be sent again
	reply      []byte
}

func (c *connection) closeStream() {
	if c.node != nil {
		c.node.Close()
		c.node = nil
	}
}

func (c *connection) awaitCall() error {
	_ = c.client.SetReadDeadline(time.Now().Add(idleStreamTimeout))
	_, err := c.fromClient.Peek(1)
	_ = c.client.SetReadDeadline(time.Time{})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.closeStream()
		c.call, c.reply = nil, nil
		_, err = c.fromClient.Peek(1)
	}
	return err
}

// forwardCall takes one call to the node, and its reply back.
func (c *connection) forwardCall() error {
	for c.call = c.call[:0]; ; {
		header, err := rpc.ReadHeader(c.fromClient)
		if err != nil {
			return err
		}
		if len(c.call)+int(header.Length) > maxReplayed {
			return c.forwardLargeCall(header)
		}
		if c.call, err = appendFrame(c.call, header, c.fromClient); err != nil {
			return err
		}
		if header.EndsCall() {
			break
		}
	}
	for {
		err := c.send()
		if err == nil {
			err = c.forwardReply()
		}
		if !errors.Is(err, c.Restored) {
			return err
		}
		c.closeStream()
	}
}

// forwardLargeCall streams a call that is too large to keep, and so cannot be sent again after a restore.
func (c *connection) forwardLargeCall(header rpc.Header) error {
	c.closeStream() // a restore may have cut that stream
	err := c.send()
	for err == nil {
		if err = copyFrame(c.node, header, c.fromClient); err == nil && header.EndsCall() {
			return c.forwardReply()
		} else if err == nil {
			header, err = rpc.ReadHeader(c.fromClient)
		}
	}
	return err
}

func (c *connection) send() error {
	if c.node == nil {
		node, err := c.Open()
		if err != nil {
			return err
		}
		c.node, c.fromNode = node, bufio.NewReader(node)
		if _, err := node.Write(c.latestMemo()); err != nil {
			return err
		}
	}
	_, err := c.node.Write(c.call)
	return err
}

var errCutOff = errors.New("a part of the reply is with the client, and the rest is lost")

func (c *connection) forwardReply() error {
	for {
		header, err := rpc.ReadHeader(c.fromNode)
		if err != nil {
			return err
		}
		if header.Length > maxReplayed {
			if copyFrame(c.client, header, c.fromNode) != nil {
				return errCutOff
			}
			return nil
		}
		if c.reply, err = appendFrame(c.reply[:0], header, c.fromNode); err != nil {
			return err
		}
		if header.Type != rpc.Memo {
			_, err = c.client.Write(c.reply)
			return err
		}
		c.keepMemo(header.Stream, c.reply)
	}
}

func (r *Relay) latestMemo() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.memo
}

func (r *Relay) keepMemo(version uint32, frame []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if version > r.version {
		r.version, r.memo = version, slices.Clone(frame)
	}
}

func appendFrame(to []byte, header rpc.Header, body io.Reader) ([]byte, error) {
	to = header.Append(slices.Grow(to, rpc.HeaderSize+int(header.Length)))
	end := len(to) + int(header.Length)
	_, err := io.ReadFull(body, to[len(to):end])
	return to[:end], err
}

func copyFrame(to io.Writer, header rpc.Header, body io.Reader) error {
	if _, err := to.Write(header.Append(nil)); err != nil {
		return err
	}
	_, err := io.CopyN(to, body, int64(header.Length))
	return err
}
