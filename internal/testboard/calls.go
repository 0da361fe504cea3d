package testboard

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hutch/hutch/internal/testboard/wire"
	"github.com/hutch/hutch/vm/channel"
)

// Try runs a script with sh -e, as root, and returns all that it printed.
func (b *Board) Try(script string, input io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	request := wire.Script{Text: script}
	if !b.bare {
		request.Now = time.Now()
	}
	stream, err := b.session.Open(ctx, wire.KindRun, request)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	go func() {
		if input != nil {
			_, _ = io.Copy(stream, input) // the script need not read it all
		}
		_ = stream.CloseWrite()
	}()
	output, err := io.ReadAll(stream)
	return strings.TrimSpace(string(output)), err
}

// Run is Try for a script that must succeed.
func (b *Board) Run(t testing.TB, script string) string {
	t.Helper()
	output, err := b.Try(script, nil)
	if err != nil {
		t.Fatalf("on the board, %s: %v\n%s", script, err, output)
	}
	return output
}

// Dial connects to a Unix socket of the board. If nothing listens there, the first read fails.
func (b *Board) Dial(ctx context.Context, socket string) (*channel.Stream, error) {
	return b.session.Open(ctx, wire.KindDial, socket)
}

// Get asks an HTTP server on a Unix socket of the board. It starts no process there, so it suits polling.
func (b *Board) Get(socket, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	stream, err := b.Dial(ctx, socket)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if _, err := fmt.Fprintf(stream, "GET %s HTTP/1.1\r\nHost: board.test\r\n\r\n", path); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(bufio.NewReader(stream), nil)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", path, reply.Status, body)
	}
	return body, err
}

// Forward makes a server on this machine's loopback answer at the same address on the board's.
func (b *Board) Forward(t testing.TB, address string) {
	t.Helper()
	server, err := netip.ParseAddrPort(address)
	if err != nil || server.Addr().String() != "127.0.0.1" {
		t.Fatalf("%q is not a port of 127.0.0.1", address)
	}
	b.forwarded.Store(int(server.Port()), true)
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	defer cancel()
	must(t, b.session.Call(ctx, wire.KindListen, server.Port()))
}

func (b *Board) forward(stream *channel.Stream) {
	var port int
	if stream.Kind() != wire.KindForward || stream.Receive(&port) != nil {
		return
	}
	if _, allowed := b.forwarded.Load(port); !allowed {
		return
	}
	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
		channel.Splice(stream, conn)
	}
}
