package channel

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// The host opens odd streams and the guest even ones.
const (
	hostSide  = 1
	guestSide = 2
)

// floodTimeout is how long a peer's new stream may wait for a free handler before the peer is cut off.
var floodTimeout = 10 * time.Second

// Session is one connection between host and guest. A restore of the VM ends it, and a new one begins.
type Session struct {
	// Set by newSession.
	out      *sendQueue
	mark     mark
	side     uint32
	handle   func(*Stream)
	handlers chan struct{} // one token per running handler
	ctx      context.Context
	cancel   context.CancelCauseFunc

	mu      sync.Mutex
	streams map[uint32]*Stream
	nextID  uint32
}

func newSession(out *sendQueue, m mark, side uint32, maxStreams int, handle func(*Stream)) *Session {
	s := &Session{
		out: out, mark: m, side: side, nextID: side, handle: handle,
		handlers: make(chan struct{}, maxStreams), streams: map[uint32]*Stream{},
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s
}

// Context ends with the session; its cause says why.
func (s *Session) Context() context.Context { return s.ctx }

// Close ends the session and fails its streams.
func (s *Session) Close() { s.cancel(net.ErrClosed) }

// Open starts a stream with its first message. The stream is closed when ctx ends.
func (s *Session) Open(ctx context.Context, kind Kind, message any) (*Stream, error) {
	s.mu.Lock()
	stream := s.add(s.nextID, kind)
	s.nextID += 2
	s.mu.Unlock()
	stop := context.AfterFunc(ctx, func() { stream.release(context.Cause(ctx), "") })
	context.AfterFunc(stream.ctx, func() { stop() })

	err := s.send(frame{frameOpen, stream.id, []byte(kind)})
	if err == nil {
		err = stream.Send(message)
	}
	// If the peer has already answered and closed the stream, the caller can still read that answer.
	if err != nil && !stream.closedByPeer() {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

// Call opens a stream and waits for the peer to finish with it.
func (s *Session) Call(ctx context.Context, kind Kind, message any) error {
	stream, err := s.Open(ctx, kind, message)
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Wait()
}

// add must be called with mu held.
func (s *Session) add(id uint32, kind Kind) *Stream {
	stream := newStream(s, id, kind)
	s.streams[id] = stream
	return stream
}

func (s *Session) remove(id uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, id)
}

func (s *Session) send(f frame) error {
	return s.out.send(s.ctx, func(unsent []byte) []byte { return f.append(unsent, s.mark) })
}

// receive dispatches frames until one is wrong. It never writes, so two full
// ports cannot deadlock. Its error completes the sentence "the peer ...".
func (s *Session) receive(r *bufio.Reader) error {
	for {
		f, err := readFrame(r, s.mark)
		// io.EOF is not wrapped, or a stream that was cut would seem to have ended cleanly.
		if errors.Is(err, io.EOF) {
			return errors.New("left the channel")
		}
		if err != nil && !errors.Is(err, errGarbage) {
			return fmt.Errorf("left the channel: %w", err)
		}
		if err == nil {
			err = s.dispatch(f)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Session) dispatch(f frame) error {
	s.mu.Lock()
	stream := s.streams[f.stream]
	s.mu.Unlock()
	switch {
	case f.typ == frameOpen:
		if stream != nil || f.stream%2 == s.side%2 || len(f.payload) > maxKind {
			return errGarbage
		}
		return s.accept(f.stream, Kind(f.payload))
	case stream == nil:
		return nil // the peer sent it before it learnt that the stream was closed
	case f.typ == frameData:
		return stream.gotData(f.payload)
	case f.typ == frameCredit:
		if len(f.payload) != 4 {
			return errGarbage
		}
		return stream.gotCredit(int64(binary.LittleEndian.Uint32(f.payload)))
	case f.typ == frameEnd:
		stream.gotEnd()
	default:
		s.remove(f.stream)
		stream.gotClose(f.payload)
	}
	return nil
}

func (s *Session) accept(id uint32, kind Kind) error {
	select {
	case s.handlers <- struct{}{}:
	default:
		select {
		case s.handlers <- struct{}{}:
		case <-time.After(floodTimeout):
			return fmt.Errorf("flooded the channel with more than %d streams", cap(s.handlers))
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
	s.mu.Lock()
	stream := s.add(id, kind)
	s.mu.Unlock()
	go func() {
		defer func() { <-s.handlers }()
		defer stream.Close()
		s.handle(stream)
	}()
	return nil
}
