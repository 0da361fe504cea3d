package channel

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/hutch/hutch/internal/text"
)

// Window is the most that a stream sends ahead of its reader.
const Window = 128 << 10

const maxReason = 1024

var errPeerClosed = errors.New("the other side closed the stream")

// Stream is a duplex flow of bytes. Read returns io.EOF only if the peer called
// CloseWrite, so a cut flow is never taken for a whole one.
type Stream struct {
	// Set by newStream.
	session *Session
	id      uint32
	kind    Kind
	ctx     context.Context
	cancel  context.CancelCauseFunc

	mu             sync.Mutex
	changed        sync.Cond
	unread         bytes.Buffer
	unacknowledged int   // read, and not yet returned to the peer as credit
	credit         int64 // what we may still send
	ended          bool  // the peer called CloseWrite
	peerClosed     bool
	released       bool
}

func newStream(s *Session, id uint32, kind Kind) *Stream {
	st := &Stream{session: s, id: id, kind: kind, credit: Window}
	st.changed.L = &st.mu
	st.ctx, st.cancel = context.WithCancelCause(s.ctx)
	context.AfterFunc(st.ctx, func() { st.update(func() {}) })
	return st
}

// Kind is the stream's type and version.
func (st *Stream) Kind() Kind { return st.kind }

// Context ends when either side closes the stream or the session ends.
func (st *Stream) Context() context.Context { return st.ctx }

func (st *Stream) Read(p []byte) (int, error) {
	st.mu.Lock()
	for st.unread.Len() == 0 && !st.ended && st.ctx.Err() == nil {
		st.changed.Wait()
	}
	if st.unread.Len() == 0 {
		defer st.mu.Unlock()
		if st.ended && !st.released {
			return 0, io.EOF
		}
		return 0, context.Cause(st.ctx)
	}
	n, _ := st.unread.Read(p)
	credit := 0
	st.unacknowledged += n
	if st.unacknowledged >= Window/4 && !st.ended && !st.peerClosed {
		credit, st.unacknowledged = st.unacknowledged, 0
	}
	st.mu.Unlock()
	if credit > 0 {
		// If this fails the session is over, and the next read says so.
		_ = st.session.send(frame{frameCredit, st.id, binary.LittleEndian.AppendUint32(nil, uint32(credit))})
	}
	return n, nil
}

func (st *Stream) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); {
		st.mu.Lock()
		for st.credit == 0 && st.ctx.Err() == nil {
			st.changed.Wait()
		}
		n := min(len(p)-sent, int(st.credit), maxPayload)
		st.credit -= int64(n)
		st.mu.Unlock()
		if err := st.send(frameData, p[sent:sent+n]); err != nil {
			return sent, err
		}
		sent += n
	}
	return len(p), nil
}

func (st *Stream) send(typ frameType, payload []byte) error {
	if st.ctx.Err() != nil {
		return context.Cause(st.ctx)
	}
	return st.session.send(frame{typ, st.id, payload})
}

// Send writes one JSON message.
func (st *Stream) Send(message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = st.Write(Record{Message, data}.Append(nil))
	return err
}

// Receive reads one JSON message. The host accepts only small ones, since the guest is not trusted.
func (st *Stream) Receive(message any) error {
	limit := uint32(MaxRecord)
	if st.session.side == guestSide {
		limit = maxMessage
	}
	record, err := readRecord(st, limit)
	if err != nil {
		return err
	}
	if record.Type != Message {
		return fmt.Errorf("record of type %d in place of a message", record.Type)
	}
	return json.Unmarshal(record.Data, message)
}

// Wait returns once the peer has finished, with the error that it gave to Finish.
func (st *Stream) Wait() error {
	_, err := st.Read(make([]byte, 1))
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return fmt.Errorf("unexpected data on a %s stream", st.kind)
	}
	return err
}

// CloseWrite tells the peer that it has everything.
func (st *Stream) CloseWrite() error { return st.send(frameEnd, nil) }

// Finish closes the stream. The peer reads io.EOF if err is nil, and else its text.
func (st *Stream) Finish(err error) {
	reason := ""
	if err == nil {
		_ = st.CloseWrite()
	} else {
		reason = text.Clip(err.Error(), maxReason)
	}
	st.release(net.ErrClosed, reason)
}

// Close releases the stream. Unless CloseWrite came before it, the peer reads an error.
func (st *Stream) Close() error {
	st.release(net.ErrClosed, "")
	return nil
}

func (st *Stream) release(cause error, reason string) {
	st.cancel(cause)
	notifyPeer := false
	st.update(func() {
		notifyPeer = !st.released && !st.peerClosed
		st.released, st.unread = true, bytes.Buffer{}
	})
	if notifyPeer {
		st.session.remove(st.id)
		_ = st.session.send(frame{frameClose, st.id, []byte(reason)})
	}
}

func (st *Stream) update(change func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	change()
	st.changed.Broadcast()
}

func (st *Stream) closedByPeer() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.peerClosed
}

func (st *Stream) gotData(p []byte) (err error) {
	st.update(func() {
		switch {
		case st.released:
		case st.ended || st.unread.Len()+st.unacknowledged+len(p) > Window:
			err = errors.New("flooded the channel with more data than it was asked for")
		default:
			st.unread.Write(p)
		}
	})
	return err
}

func (st *Stream) gotCredit(n int64) (err error) {
	st.update(func() {
		if st.credit+n > Window {
			err = errGarbage
			return
		}
		st.credit += n
	})
	return err
}

func (st *Stream) gotEnd() { st.update(func() { st.ended = true }) }

func (st *Stream) gotClose(reason []byte) {
	st.update(func() { st.peerClosed = true })
	if len(reason) == 0 {
		st.cancel(errPeerClosed)
		return
	}
	st.cancel(errors.New(text.Line(text.Clip(string(reason), maxReason))))
}
