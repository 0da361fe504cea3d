package channel

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// wantFailure also holds that no failure passes for the end of a flow.
func wantFailure(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q that is not io.EOF", err, part)
	}
}

func socketPair(t *testing.T) (a, b *net.UnixConn) {
	var ends [2]*net.UnixConn
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "port")
		ends[i] = must(net.FileConn(file)).(*net.UnixConn)
		file.Close()
		t.Cleanup(func() { ends[i].Close() })
	}
	return ends[0], ends[1]
}

// connect returns the host's session with a guest that gives its streams to handle, and the guest's port.
func connect(t *testing.T, handle func(*Stream)) (*Session, net.Conn) {
	conn, port := socketPair(t)
	go func() { _ = Serve(port, func(*Session) {}, handle) }()
	check(AwaitBoot(t.Context(), conn))
	host := must(Connect(t.Context(), conn, 4, nil))
	t.Cleanup(host.Close)
	return host, port
}

func echo(stream *Stream) {
	err := stream.Receive(new(any))
	if err == nil {
		_, err = io.Copy(stream, stream)
	}
	stream.Finish(err)
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return data
}

func wantEcho(t *testing.T, s *Session, data []byte) {
	t.Helper()
	stream := must(s.Open(t.Context(), KindTCP, nil))
	defer stream.Close()
	go func() {
		_, _ = stream.Write(data)
		_ = stream.CloseWrite()
	}()
	if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, data) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(data), err)
	}
}

func TestStreamsFlowPastOneThatIsNotRead(t *testing.T) {
	host, _ := connect(t, echo)
	stalled := must(host.Open(t.Context(), KindTCP, nil))
	must(stalled.Write(noise(0, Window+Window/2)))
	var flows sync.WaitGroup
	for i, size := range []int{0, 1, maxPayload, maxPayload + 1, Window, 9*Window + 1} {
		flows.Go(func() { wantEcho(t, host, noise(byte(i), size)) })
	}
	flows.Wait()
}

func TestACutStreamIsNeverEOF(t *testing.T) {
	for want, cut := range map[string]func(host *Session, port net.Conn, far *Stream, cancel func()){
		"other side closed": func(_ *Session, _ net.Conn, far *Stream, _ func()) { far.Close() },
		"disk full":         func(_ *Session, _ net.Conn, far *Stream, _ func()) { far.Finish(errors.New("disk full")) },
		"left the channel":  func(_ *Session, port net.Conn, _ *Stream, _ func()) { port.Close() },
		"closed network":    func(host *Session, _ net.Conn, _ *Stream, _ func()) { host.Close() },
		"canceled":          func(_ *Session, _ net.Conn, _ *Stream, cancel func()) { cancel() },
	} {
		opened := make(chan *Stream)
		host, port := connect(t, func(far *Stream) {
			check(far.Receive(new(any)))
			opened <- far
			<-t.Context().Done()
		})
		ctx, cancel := context.WithCancel(t.Context())
		stream := must(host.Open(ctx, KindGet, nil))
		cut(host, port, <-opened, cancel)
		_, err := stream.Read(make([]byte, 1))
		wantFailure(t, err, want)
		wantFailure(t, stream.Wait(), want)
		_, err = stream.Write([]byte{0})
		wantFailure(t, err, want)
		cancel()
	}
}

func TestARefusalReachesTheCaller(t *testing.T) {
	host, _ := connect(t, func(stream *Stream) {
		if stream.Kind() == KindPut {
			stream.Finish(errors.New("\x1b[2Jno room\n" + strings.Repeat("!", 2*maxFrame)))
		}
		stream.Finish(ErrUnknownKind(stream.Kind()))
	})
	wantFailure(t, host.Call(t.Context(), "wake/2", NewWake()), `"wake/2" is not known`)
	err := host.Put(t.Context(), Files{}, bytes.NewReader(make([]byte, 4*Window)))
	wantFailure(t, err, "no room")
	if text := fmt.Sprint(err); strings.ContainsAny(text, "\x1b\n") || len(text) > 2*maxReason {
		t.Errorf("the reason is not fit to print: %q", text)
	}
}

func TestOutputDistrustsTheGuest(t *testing.T) {
	exit := func(json string) []byte { return Record{Exited, []byte(json)}.Append(nil) }
	for want, sent := range map[string][]byte{
		"hi 3 <nil>":           append(Record{Stdout, []byte("hi")}.Append(nil), exit(`{"code":3}`)...),
		"without an exit code": nil,
		"unexpected EOF":       exit(`{}`)[:recordHeader],
		"malformed exit code":  exit(`{"code":256}`),
		"type 4 as output":     Record{Type: Stdin}.Append(nil),
		"type 9 and 0 bytes":   Record{Type: 9}.Append(nil),
		"4294967295 bytes":     {byte(Stdout), 0xff, 0xff, 0xff, 0xff},
	} {
		host, _ := connect(t, func(stream *Stream) {
			_, err := stream.Write(sent)
			stream.Finish(err)
		})
		var output []byte
		exit, err := must(host.Open(t.Context(), KindExec, nil)).Output(func(r Record) error { output = append(output, r.Data...); return nil })
		if got := fmt.Sprintf("%s %d %v", output, exit.Code, err); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSplicePassesOnAHalfClose(t *testing.T) {
	client, near := socketPair(t)
	far, server := socketPair(t)
	counts := make(chan string)
	go func() { counts <- fmt.Sprint(Splice(near, far)) }()
	must(io.WriteString(client, "question"))
	check(client.CloseWrite())
	must(server.Write(must(io.ReadAll(server))[:5]))
	server.Close()
	if got := string(must(io.ReadAll(client))) + " " + <-counts; got != "quest 8 5" {
		t.Errorf("got %s", got)
	}
}

func TestSplicePassesOnACut(t *testing.T) {
	opened, ended := make(chan *Stream), make(chan error)
	host, _ := connect(t, func(stream *Stream) {
		check(stream.Receive(new(any)))
		if stream.Kind() == KindGet {
			opened <- stream
			<-stream.Context().Done()
			return
		}
		_, err := io.ReadAll(stream)
		ended <- err
	})
	source, sink := must(host.Open(t.Context(), KindGet, nil)), must(host.Open(t.Context(), KindPut, nil))
	(<-opened).Close()
	Splice(source, sink)
	wantFailure(t, <-ended, "closed the stream")
}
