package channel

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
)

// greeting ends with the version of the framing. The host sends it and a fresh
// mark; the guest repeats both.
const greeting = "\xffhutch-channel/1"

// maxStale bounds the bytes of its previous session that a guest may still send before it answers a greeting.
const maxStale = 4 << 20

// ErrRestored fails the guest's streams from before a restore.
var ErrRestored = errors.New("the VM was restored from a checkpoint")

// AwaitBoot returns once a booting guest has opened its port. Until then, its
// kernel drops what it is sent.
func AwaitBoot(ctx context.Context, conn net.Conn) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err := conn.Read(make([]byte, 1))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Connect starts a new session with a guest in any state, and owns conn from
// then on. Each stream that the guest opens goes to handle, in a goroutine of
// its own, and is closed when that returns. A guest that keeps more than
// maxStreams of them busy is cut off.
func Connect(ctx context.Context, conn net.Conn, maxStreams int, handle func(*Stream)) (*Session, error) {
	var m mark
	_, _ = rand.Read(m[:])
	m[markSize-1] |= 1 // A mark never ends in zero, so the host's padding cannot complete a half-read frame.
	hello := append([]byte(greeting), m[:]...)

	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// The write has its own goroutine, because the guest may not read until the host has read what it is sending.
	go func() { _, _ = conn.Write(append(make([]byte, maxFrame), hello...)) }()
	reader := bufio.NewReaderSize(conn, 2*maxFrame)
	if err := skipPast(reader, hello, maxStale); err != nil {
		conn.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("no greeting from the guest: %w", err)
	}

	s := newSession(newSendQueue(conn), m, hostSide, maxStreams, handle)
	context.AfterFunc(s.ctx, func() { conn.Close() })
	go func() { s.cancel(fmt.Errorf("the guest %w", s.receive(reader))) }()
	return s, nil
}

// Serve is the guest's side. It calls begin with each new session before any of
// its streams reaches handle, and returns when the port fails.
func Serve(port io.ReadWriter, begin func(*Session), handle func(*Stream)) error {
	const maxStreams = 1024
	reader := bufio.NewReaderSize(port, 2*maxFrame)
	out := newSendQueue(port)
	if _, err := port.Write([]byte{0}); err != nil { // for AwaitBoot
		return err
	}
	for {
		var m mark
		if err := skipPast(reader, []byte(greeting), -1); err != nil {
			return err
		}
		if _, err := io.ReadFull(reader, m[:]); err != nil {
			return err
		}
		if err := out.send(context.Background(), func(unsent []byte) []byte { return append(append(unsent, greeting...), m[:]...) }); err != nil {
			return err
		}
		s := newSession(out, m, guestSide, maxStreams, handle)
		begin(s)
		_ = s.receive(reader) // If the port has failed, the next read reports that.
		s.cancel(ErrRestored)
	}
}

// skipPast discards input up to the end of want. A negative limit is none.
func skipPast(r *bufio.Reader, want []byte, limit int) error {
	for skipped := 0; limit < 0 || skipped <= limit; {
		ahead, err := r.Peek(max(len(want), r.Buffered()))
		if err != nil {
			return err
		}
		if at := bytes.Index(ahead, want); at >= 0 {
			_, err := r.Discard(at + len(want))
			return err
		}
		n, _ := r.Discard(len(ahead) - len(want) + 1)
		skipped += n
	}
	return errGarbage
}
