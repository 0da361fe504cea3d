package channel

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"unicode"
)

// Whatever a guest sends under the right mark, the host keeps to its bounds, and ends its handlers with the session.
func FuzzFrames(f *testing.F) {
	message := Record{Message, []byte(`{"id":1}`)}.Append(nil)
	f.Add(frames(
		frame{frameOpen, 2, []byte(KindHTTP)}, frame{frameData, 2, message}, frame{frameCredit, 2, make([]byte, 4)},
		frame{frameEnd, 2, nil}, frame{frameClose, 2, []byte("\x1b")},
	)(mark{}))
	f.Fuzz(func(t *testing.T, sent []byte) {
		synctest.Test(t, func(t *testing.T) {
			const maxStreams = 4
			var handlers, taken atomic.Int64
			s := newSession(newSendQueue(io.Discard), mark{}, hostSide, maxStreams, func(stream *Stream) {
				defer handlers.Add(-1)
				if handlers.Add(1) > maxStreams || stream.id%2 == hostSide {
					t.Errorf("stream %d got a handler", stream.id)
				}
				_ = stream.Receive(new(Request))
				n, err := io.Copy(io.Discard, stream)
				taken.Add(n)
				if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
					t.Errorf("the guest chose the error %q", err)
				}
			})
			s.cancel(s.receive(bufio.NewReaderSize(bytes.NewReader(sent), 2*maxFrame)))
			synctest.Wait()
			if handlers.Load() != 0 || taken.Load() > int64(len(sent)) {
				t.Fatalf("%d handlers are left, and they read %d bytes", handlers.Load(), taken.Load())
			}
		})
	})
}

func FuzzOutput(f *testing.F) {
	f.Add(Record{Exited, []byte(`{"code":1,"reason":"a\n"}`)}.Append(Record{Stdout, []byte("a")}.Append(nil)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		stream := newStream(newSession(newSendQueue(io.Discard), mark{}, hostSide, 1, nil), 1, KindExec)
		defer stream.Close()
		if stream.gotData(sent) != nil {
			return
		}
		stream.gotEnd()
		var output []byte
		exit, _ := stream.Output(func(record Record) error {
			output = record.Append(output)
			return nil
		})
		if !bytes.HasPrefix(sent, output) || exit.Code != int(uint8(exit.Code)) || strings.ContainsFunc(exit.Reason, unicode.IsControl) {
			t.Fatalf("it gave %q and %+v", output, exit)
		}
	})
}
