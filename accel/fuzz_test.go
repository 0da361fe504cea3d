package accel

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"github.com/hutch/hutch/accel/internal/rpc"
	"github.com/hutch/hutch/accel/tensor"
)

// echo grants every model, and answers with its inputs.
type echo struct{ t *testing.T }

func (echo) Check(context.Context, string) error   { return nil }
func (echo) Granted() []string                     { return []string{"echo"} }
func (echo) Refuse(context.Context, string, error) {}
func (echo) MaxCall() int64                        { return 4096 }

func (e echo) Do(_ context.Context, _ string, call Call) (Answer, error) {
	for _, input := range call.Inputs {
		if err := input.Check(); err != nil {
			e.t.Errorf("a bad tensor got through: %v", err)
		}
	}
	return Answer{Outputs: call.Inputs, Result: &tensor.Result{Text: "a label"}}, nil
}

func frame(typ, flags byte, body []byte) []byte {
	return append(rpc.Header{Length: uint32(len(body)), Stream: 1, Type: typ, Flags: flags}.Append(nil), body...)
}

var knownIDs = frame(rpc.Memo, 0, []byte(`[{"id":1,"resources":[{"id":2,"model":"echo"}]}]`))

// wantOneReplyEach is what the relay relies on.
func wantOneReplyEach(t *testing.T, sent []byte) {
	count := func(stream []byte, counts func(rpc.Header) bool) (n int) {
		for r := bytes.NewReader(stream); ; {
			header, err := rpc.ReadHeader(r)
			if err != nil || int(header.Length) > r.Len() {
				return n
			}
			body := make([]byte, header.Length)
			_, _ = r.Read(body)
			if counts(header) {
				n++
			}
		}
	}
	var replies bytes.Buffer
	taskSession := NewTaskSession(echo{t})
	_ = taskSession.ServeVaccel(t.Context(), struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(sent), &replies})
	equal(t, "replies", count(replies.Bytes(), func(h rpc.Header) bool { return h.Type == rpc.Response }), count(sent, rpc.Header.EndsCall))
	equal(t, "slots still held", len(taskSession.slots), 0)
}

var methods = []string{"Genop", "RegisterResource", "TorchModelRun", "TensorflowLiteModelRun", "ImageClassification", "UnregisterResource", "DestroySession"}

func requestSeeds(d dialect) [][]byte {
	p := peer{dialect: d, session: 1}
	return [][]byte{
		pb(p.genop(p.classify, []byte("picture"), 16, 16)...), pb(p.resource(2, pb(p.fileData, "echo"))...),
		pb(1, 1, 2, 2, 4, pb(1, floats(1), 2, []byte{1}, 3, 7), 5, 1), pb(1, 1, 2, 2, 3, pb(1, floats(1), 2, 1, 3, 1), 4, 1),
	}
}

func FuzzFrames(f *testing.F) {
	genop := requestSeeds(v08)[0]
	f.Add(slices.Concat(knownIDs, frame(rpc.Request, 0, pb(1, v08.service, 2, "Genop", 3, genop))))
	f.Add(slices.Concat(knownIDs, frame(rpc.Request, rpc.RemoteOpen, pb(1, v08.streaming, 2, "GenopStream")),
		frame(rpc.Data, 0, genop), frame(rpc.Data, rpc.RemoteClosed|rpc.NoData, nil)))
	f.Add(slices.Concat(frame(rpc.Memo, 0, []byte("[null]")), frame(rpc.Request, 0, make([]byte, 5000)), frame(rpc.Data, rpc.RemoteClosed, nil)))
	f.Fuzz(wantOneReplyEach)
}

func FuzzArguments(f *testing.F) {
	dialects := []dialect{v08, v071}
	for version, d := range dialects {
		for method, payload := range requestSeeds(d) {
			f.Add(uint8(version), uint8(method), payload)
		}
	}
	f.Fuzz(func(t *testing.T, version, method uint8, payload []byte) {
		request := pb(1, dialects[version%2].service, 2, methods[int(method)%len(methods)], 3, payload)
		wantOneReplyEach(t, slices.Concat(knownIDs, frame(rpc.Request, 0, request)))
	})
}

func FuzzOpenInference(f *testing.F) {
	f.Add(`{"inputs":[{"name":"a","datatype":"INT16","shape":[2],"data":[-1,2]},{"datatype":"BOOL","shape":[],"data":[true]}]}`, "")
	f.Add(`{"inputs":[{"datatype":"FP64","shape":[1],"parameters":{"binary_data_size":8}}],"outputs":[{"parameters":{"binary_data":true}}]}`, "12345678")
	f.Add(`{"inputs":[{"datatype":"BYTES","shape":[1],"data":["AAAA"]}]}`, "")
	f.Fuzz(func(t *testing.T, head, tail string) {
		const headLength = "Inference-Header-Content-Length"
		request := httptest.NewRequest("POST", "/v2/models/echo/infer", bytes.NewBufferString(head+tail))
		request.Header.Set(headLength, strconv.Itoa(len(head)))
		taskSession := NewTaskSession(echo{t})
		reply := taskSession.ServeHTTP(t.Context(), request)
		body := must(io.ReadAll(reply.Body))
		if length, err := strconv.Atoi(reply.Header.Get(headLength)); err == nil {
			body = body[:length]
		}
		check(reply.Body.Close())
		if !json.Valid(body) || reply.StatusCode >= 500 || len(taskSession.slots) > 0 {
			t.Errorf("got %d %q, with %d slots held", reply.StatusCode, body, len(taskSession.slots))
		}
	})
}
