package accel

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"syscall"
	"testing"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

// cannedModels are the models of the recordings. Each answer depends on the model and on the whole input.
type cannedModels struct{}

func (cannedModels) Granted() []string                     { return []string{"cats", "dogs", "sums"} }
func (cannedModels) Refuse(context.Context, string, error) {}
func (cannedModels) MaxCall() int64                        { return 32 << 20 }

func (m cannedModels) Check(_ context.Context, name string) error {
	if !slices.Contains(m.Granted(), name) {
		return errno.New(syscall.EACCES, "%s is not granted", name)
	}
	return nil
}

func (cannedModels) Do(_ context.Context, name string, call Call) (Answer, error) {
	if string(call.Picture) == "many" {
		return Answer{Result: crowd(name, 40)}, nil
	}
	return Answer{Outputs: call.Inputs, Result: &tensor.Result{Text: fmt.Sprintf("%s %x", name, crc32.ChecksumIEEE(call.Picture))}}, nil
}

func readFrame(r io.Reader) (rpc.Header, []byte, error) {
	header, err := rpc.ReadHeader(r)
	if err != nil {
		return header, nil, err
	}
	body := make([]byte, header.Length)
	_, err = io.ReadFull(r, body)
	return header, body, err
}

// Each recording holds the frames that vAccel's own client sent, and the replies that it took. testdata/README.md has more.
func TestWhatUpstreamsClientSentGetsTheSameReplies(t *testing.T) {
	for name, wantCalls := range map[string]int{"0.8-sync": 29, "0.8-stream": 30, "0.7.1-sync": 27} {
		t.Run(name, func(t *testing.T) {
			recording := must(gzip.NewReader(bytes.NewReader(must(os.ReadFile("testdata/vaccel-" + name + ".gz")))))
			server := NewTaskSession(cannedModels{})
			conn, far := net.Pipe()
			defer conn.Close()
			go func() { _ = server.ServeVaccel(t.Context(), far) }()
			calls, method := 0, ""
			for header, body, err := readFrame(recording); !errors.Is(err, io.EOF); header, body, err = readFrame(recording) {
				check(err)
				if header.Type == rpc.Request {
					method = string(must(rpc.Parse(body)).Bytes(2))
				}
				if header.Type != rpc.Response {
					must(conn.Write(append(header.Append(nil), body...)))
					continue
				}
				calls++
				want, wantErr := rpc.Outcome(body)
				got, err := awaitReply(t, conn, header.Stream)
				if err == nil && (method == "CreateSession" || method == "RegisterResource") {
					server.sessions.renumber(got.Int(1), want.Int(1)) // ids are random
					got = want
				}
				if (err == nil) != (wantErr == nil) || errno.Of(err) != errno.Of(wantErr) || !reflect.DeepEqual(got, want) {
					t.Errorf("call %d, %s: got %.300q (%v), want %.300q (%v)", calls, method, got.All(1), err, want.All(1), wantErr)
				}
			}
			equal(t, "calls", calls, wantCalls)
		})
	}
}

func awaitReply(t *testing.T, conn net.Conn, stream uint32) (rpc.Fields, error) {
	for {
		header, body, err := readFrame(conn)
		check(err)
		if header.Type != rpc.Memo {
			equal(t, "the reply's header", header, rpc.Header{Length: header.Length, Stream: stream, Type: rpc.Response})
			return rpc.Outcome(body)
		}
	}
}

func (s *sessions) renumber(from, to int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, one := range s.all {
		if one.ID == from {
			one.ID = to
		}
		if at := one.find(from); at >= 0 {
			one.Resources[at].ID = to
		}
	}
}
