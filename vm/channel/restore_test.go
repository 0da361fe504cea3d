package channel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"testing"
)

// port is a guest's end of the channel, whose host changes at a restore.
type port struct {
	next    chan net.Conn
	reading net.Conn // Serve's goroutine only

	mu      sync.Mutex
	writing net.Conn
}

func (p *port) Read(b []byte) (int, error) {
	for {
		if p.reading != nil {
			if n, err := p.reading.Read(b); err == nil {
				return n, nil
			}
			p.reading.Close()
		}
		if p.reading = <-p.next; p.reading == nil {
			return 0, io.EOF
		}
		p.mu.Lock()
		p.writing = p.reading
		p.mu.Unlock()
	}
}

// Write loses what no host takes, as a serial port does.
func (p *port) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writing != nil {
		_, _ = p.writing.Write(b)
	}
	return len(b), nil
}

func serveRestorable(t *testing.T, handle func(*Stream)) *port {
	p := &port{next: make(chan net.Conn, 1)}
	t.Cleanup(func() { close(p.next) })
	go func() { _ = Serve(p, func(*Session) {}, handle) }()
	return p
}

// restore connects a new host, which first gets the rest of what the guest was sending.
func (p *port) restore(t *testing.T, stale []byte) (*Session, net.Conn) {
	conn, far := socketPair(t)
	must(far.Write(stale))
	p.next <- far
	host := must(Connect(t.Context(), conn, 4, nil))
	t.Cleanup(host.Close)
	return host, conn
}

func TestTheChannelResynchronisesAfterACutAtAnyByte(t *testing.T) {
	// A task may well be downloading something that holds a greeting.
	small := append([]byte(greeting), "\x01\x02\x03\x04\x05\x06\x07\x08\x00\x00tail"...)
	for _, payload := range [][]byte{small, make([]byte, maxPayload)} {
		type ending struct {
			data []byte
			err  error
		}
		opened, ended := make(chan struct{}), make(chan ending)
		p := serveRestorable(t, func(stream *Stream) {
			if stream.Kind() != KindPut {
				echo(stream)
				return
			}
			check(stream.Receive(new(any)))
			opened <- struct{}{}
			data, err := io.ReadAll(stream)
			ended <- ending{data, err}
		})
		host, conn := p.restore(t, nil)
		size := headerSize + len(payload) + markSize
		for cut := range size + 1 {
			if cut > 64 && cut < size-16 {
				continue // as any other byte of the payload
			}
			old := must(host.Open(context.Background(), KindPut, nil))
			<-opened
			whole := frame{frameData, old.id, payload}.append(nil, host.mark)
			must(conn.Write(whole[:cut]))
			host.Close()

			host, conn = p.restore(t, whole[cut:])
			wantEcho(t, host, small)
			var want []byte
			if cut == size {
				want = payload
			}
			if got := <-ended; !errors.Is(got.err, ErrRestored) || !bytes.Equal(got.data, want) {
				t.Errorf("cut at %d of %d: the old stream gave %d bytes and %v", cut, size, len(got.data), got.err)
			}
		}
	}
}

func TestTheChannelResynchronisesAfterACutGreeting(t *testing.T) {
	p := serveRestorable(t, echo)
	hello := greeting + "mark-001"
	for cut := range len(hello) + 1 {
		conn, far := socketPair(t)
		must(io.WriteString(conn, hello[:cut]))
		conn.Close()
		p.next <- far
		host, _ := p.restore(t, nil)
		wantEcho(t, host, []byte("works"))
		host.Close()
	}
}
