package accel

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/internal/llama"
	"github.com/hutch/hutch/internal/errno"
)

// maxLanguageRequest holds a prompt for any context that a board can afford, and is little to tokenise in vain.
const maxLanguageRequest = 4 << 20

// serveOpenAI answers a request under /v1.
func (s *TaskSession) serveOpenAI(ctx context.Context, request *http.Request) (*http.Response, error) {
	path := strings.TrimSuffix(request.URL.Path, "/")
	for op, route := range languageRoutes {
		if request.Method == http.MethodPost && path == route {
			return s.generate(ctx, op, request)
		}
	}
	describe := func(name string) map[string]any {
		return map[string]any{"id": name, "object": "model", "created": 0, "owned_by": "hutch"}
	}
	switch name, one := strings.CutPrefix(path, "/v1/models/"); {
	case request.Method == http.MethodGet && one:
		return jsonReply(http.StatusOK, describe(name)), s.host.Check(ctx, name)
	case request.Method == http.MethodGet && path == "/v1/models":
		listed := []any{}
		for _, name := range s.host.Granted() {
			listed = append(listed, describe(name))
		}
		return jsonReply(http.StatusOK, map[string]any{"object": "list", "data": listed}), nil
	}
	return nil, errno.New(syscall.ENOENT, "there are only GET /v1/models, and POST /v1/chat/completions, /v1/completions and /v1/embeddings")
}

func (s *TaskSession) generate(ctx context.Context, op Op, request *http.Request) (reply *http.Response, err error) {
	if request.ContentLength > maxLanguageRequest {
		return nil, errLongRequest
	}
	buffers, err := s.acquire(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	release := func() {
		cancel()
		s.release(buffers)
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	parsed, err := s.readLanguageRequest(request, buffers)
	if err != nil {
		return nil, err
	}
	events := newEventBuffer()
	go func() {
		_, err := s.host.Do(ctx, parsed.Model, Call{Op: op, request: parsed, reply: events})
		events.end(err)
	}()
	reply = &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, ContentLength: -1}
	if parsed.Stream {
		err = events.awaitFirst()
	} else {
		reply.Header.Set("Content-Type", "application/json")
		reply.ContentLength, err = events.awaitEnd()
	}
	reply.Body = releasingBody{events, func() {
		cancel()
		_, _ = events.awaitEnd() // so that the task is charged before it can end
		release()
	}}
	return reply, err
}

var errLongRequest = errno.New(syscall.E2BIG, "a request to a language model may have %d MiB (shorten the prompt)", maxLanguageRequest>>20)

func (s *TaskSession) readLanguageRequest(request *http.Request, buffers *callBuffers) (parsed llama.Request, err error) {
	request.Body = io.NopCloser(io.LimitReader(request.Body, maxLanguageRequest+1))
	body, err := readBody(request, buffers, s.host.MaxCall())
	switch {
	case err != nil:
		return parsed, err
	case len(body) > maxLanguageRequest:
		return parsed, errLongRequest
	}
	if parsed, err = llama.ParseRequest(body); err != nil || parsed.Model != "" {
		return parsed, err
	}
	granted := s.host.Granted()
	if len(granted) != 1 {
		return parsed, errno.Invalid(`the request has no "model" (the task is granted %q)`, slices.Clip(granted[:min(len(granted), 20)]))
	}
	parsed.Model = granted[0]
	return parsed, nil
}

// openAIError is a failure as OpenAI's clients read it.
func openAIError(err error) map[string]any {
	failure := map[string]any{"message": err.Error(), "type": "server_error", "code": nil}
	if HTTPStatus(err) < http.StatusInternalServerError {
		failure["type"] = "invalid_request_error"
	}
	if errors.Is(err, llama.ErrContext) {
		failure["code"] = "context_length_exceeded"
	}
	return map[string]any{"error": failure}
}

// errorEvent ends a stream that has failed after its status was sent.
func errorEvent(err error) []byte {
	encoded, _ := json.Marshal(openAIError(err))
	return bytes.Join([][]byte{[]byte("data: "), encoded, []byte("\n\n")}, nil)
}
