package channel

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// afterGreeting has a guest greet the host and then send what it likes. It returns why the session ended.
func afterGreeting(t *testing.T, handle func(*Stream), send func(mark) []byte) error {
	conn, port := net.Pipe()
	go func() {
		reader := bufio.NewReader(port)
		var m mark
		check(skipPast(reader, []byte(greeting), -1))
		must(io.ReadFull(reader, m[:]))
		go func() { _, _ = io.Copy(io.Discard, reader) }()
		_, _ = port.Write(slices.Concat([]byte(greeting), m[:], send(m)))
	}()
	host := must(Connect(t.Context(), conn, 4, handle))
	<-host.Context().Done()
	return context.Cause(host.Context())
}

func frames(all ...frame) func(mark) []byte {
	return func(m mark) (sent []byte) {
		for _, f := range all {
			sent = f.append(sent, m)
		}
		return sent
	}
}

func TestAGuestThatBreaksTheProtocolIsCutOff(t *testing.T) {
	const garbage, tooMuch = "the guest sent garbage", "more data than it was asked for"
	open, full := frame{frameOpen, 2, []byte(KindHTTP)}, frame{frameData, 2, make([]byte, maxPayload)}
	var many []frame
	for i := range uint32(1000) {
		many = append(many, frame{frameOpen, 2 * i, nil})
	}
	for name, row := range map[string]struct {
		send func(mark) []byte
		want string
	}{
		"noise":              {func(mark) []byte { return noise(1, 1<<20) }, garbage},
		"a length of 4 GiB":  {func(mark) []byte { return []byte{byte(frameData), 2, 0, 0, 0, 0xff, 0xff, 0xff, 0xff} }, garbage},
		"another mark":       {func(mark) []byte { return open.append(nil, mark{}) }, garbage},
		"an unknown type":    {frames(frame{typ: frameClose + 1}), garbage},
		"a long kind":        {frames(frame{frameOpen, 2, make([]byte, maxKind+1)}), garbage},
		"the host's id":      {frames(frame{frameOpen, 1, nil}), garbage},
		"one id twice":       {frames(open, open), garbage},
		"a short credit":     {frames(open, frame{frameCredit, 2, []byte{1}}), garbage},
		"unearned credit":    {frames(open, frame{frameCredit, 2, binary.LittleEndian.AppendUint32(nil, 1)}), garbage},
		"past the window":    {frames(open, full, full, full, full, full), tooMuch},
		"data after the end": {frames(open, frame{frameEnd, 2, nil}, full), tooMuch},
		"a flood of streams": {frames(many...), "more than 4 streams"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var handlers, held atomic.Int64
				wantFailure(t, afterGreeting(t, func(stream *Stream) {
					handlers.Add(1)
					<-stream.Context().Done()
					n, _ := io.Copy(io.Discard, stream)
					held.Add(n)
				}, row.send), row.want)
				synctest.Wait()
				if handlers.Load() > 4 || held.Load() > Window {
					t.Errorf("it got %d handlers and %d bytes of memory", handlers.Load(), held.Load())
				}
			})
		})
	}
}

func TestTheHostTakesOnlySmallMessages(t *testing.T) {
	large := Record{Message, make([]byte, MaxRecord+1)}.Append(nil)
	wantFailure(t, afterGreeting(t, func(stream *Stream) { stream.session.cancel(stream.Receive(new(any))) },
		frames(frame{frameOpen, 2, nil}, frame{frameData, 2, large})), "malformed record")
}

func TestAGuestThatNeverGreetsIsGivenUp(t *testing.T) {
	for want, guest := range map[string]func(net.Conn){
		"garbage":  func(port net.Conn) { _, _ = port.Write(make([]byte, 2*maxStale)) },
		"deadline": func(net.Conn) {},
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, port := net.Pipe()
			go guest(port)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, err := Connect(ctx, conn, 4, nil)
			wantFailure(t, err, want)
		})
	}
}
