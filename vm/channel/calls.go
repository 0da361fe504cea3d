package channel

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// NewWake returns a Wake with the present time and a fresh random seed.
func NewWake() Wake {
	seed := make([]byte, 64)
	_, _ = rand.Read(seed)
	return Wake{UnixNano: time.Now().UnixNano(), Seed: seed}
}

// Put unpacks a tar in the guest.
func (s *Session) Put(ctx context.Context, to Files, tar io.Reader) error {
	stream, err := s.Open(ctx, KindPut, to)
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Deliver(tar)
}

// Deliver sends all of content, and returns once the peer has finished with it.
func (st *Stream) Deliver(content io.Reader) error {
	if _, err := io.Copy(st, content); err != nil && !st.closedByPeer() {
		return err
	}
	_ = st.CloseWrite() // if this fails, Wait returns the peer's own reason
	return st.Wait()
}

// Output gives each record of an exec stream's output to sink, until the process ends.
func (st *Stream) Output(sink func(Record) error) (Exit, error) {
	for {
		record, err := ReadRecord(st)
		if errors.Is(err, io.EOF) {
			err = errors.New("the guest ended the output without an exit code")
		}
		if err != nil {
			return Exit{}, err
		}
		switch record.Type {
		case Stdout, Stderr:
			if err := sink(record); err != nil {
				return Exit{}, err
			}
		case Exited:
			var exit Exit
			if json.Unmarshal(record.Data, &exit) != nil || exit.Code < 0 || exit.Code > 255 {
				return Exit{}, errors.New("the guest sent a malformed exit code")
			}
			exit.Reason = text.Line(text.Clip(exit.Reason, maxReason))
			return exit, nil
		default:
			return Exit{}, fmt.Errorf("the guest sent a record of type %d as output", record.Type)
		}
	}
}

// Splice copies both ways until both are done or either fails, and closes both
// ends. It returns the bytes that went from a to b and from b to a.
func Splice(a, b io.ReadWriteCloser) (aToB, bToA int64) {
	pipe := func(to, from io.ReadWriteCloser) int64 {
		n, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			// Only the destination is closed. The other direction may still be writing to the source.
			to.Close()
		}
		return n
	}
	done := make(chan int64)
	go func() { done <- pipe(b, a) }()
	bToA = pipe(a, b)
	aToB = <-done
	a.Close()
	b.Close()
	return aToB, bToA
}
