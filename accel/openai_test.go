package accel

import (
	"errors"
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hutch/hutch/accel/model"
)

func TestOpenAIRequestsThatNeedNoServer(t *testing.T) {
	b := newBoard(t)
	b.options.Llama = t.TempDir() + "/llama-server"
	b.declared["chat"] = model.Settings{File: b.declared["sums"].File, Format: model.GGUF}
	k := b.task("chat", "sums")
	for _, c := range []struct {
		request, body string
		status        int
		words         string
	}{
		{"GET /v1/models", "", 200, `"id":"chat"`},
		{"GET /v1/models/chat", "", 200, `"object":"model"`},
		{"GET /v1/models/other", "", 403, `{"error":{"code":null,"message":"other is not granted"`},
		{"GET /v1/slots", "", 404, "/v1/chat/completions"},
		{"POST /v1/chat/completions", `{"model": "chat"}`, 503, "conda-forge"},
		{"POST /v1/chat/completions", `{"model": "sums", "stream": true}`, 400, "no language model"},
		{"POST /v1/chat/completions", `{}`, 400, `no \"model\"`},
		{"POST /v1/chat/completions", `[]`, 400, "not a JSON object"},
		{"POST /v1/embeddings", `{"model": "chat", "dimensions": 8}`, 400, "dimensions"},
		{"POST /v1/completions", strings.Repeat(" ", maxLanguageRequest+1), 413, "4 MiB"},
		{"POST /v2/models/chat/infer", string(linePicture), 400, "OpenAI client"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		reply := k.taskSession.ServeHTTP(t.Context(), httptest.NewRequest(method, path, strings.NewReader(c.body)))
		if body := string(must(io.ReadAll(reply.Body))); reply.StatusCode != c.status || !strings.Contains(body, c.words) {
			t.Errorf("%s: got %d %s, want %d with %q", c.request, reply.StatusCode, body, c.status, c.words)
		}
		reply.Body.Close()
	}
	equal(t, "processes", len(b.PIDs()), 0)
	equal(t, "calls that hold a slot", len(k.taskSession.slots), 0)
}

func TestAStreamThatFailsEndsWithAnErrorEvent(t *testing.T) {
	events := newEventBuffer()
	must(io.WriteString(events, "data: 1\n\n"))
	events.end(errors.New("it broke"))
	check(events.awaitFirst())
	equal(t, "the stream", string(must(io.ReadAll(events))), "data: 1\n\n"+`data: {"error":{"code":null,"message":"it broke","type":"server_error"}}`+"\n\n")
}
