package accel

import (
	"context"
	"net/http"
	"strings"
)

func isOpenAI(request *http.Request) bool { return strings.HasPrefix(request.URL.Path+"/", "/v1/") }

// ServeHTTP answers a request to infer.hutch. The caller closes the reply's body.
func (s *TaskSession) ServeHTTP(ctx context.Context, request *http.Request) *http.Response {
	if !isOpenAI(request) {
		return s.serveKServe(ctx, request)
	}
	reply, err := s.serveOpenAI(ctx, request)
	if err != nil {
		return ErrorReply(request, err)
	}
	return reply
}

// ErrorReply is a failure in the form that the request's client reads.
func ErrorReply(request *http.Request, err error) *http.Response {
	if isOpenAI(request) {
		return jsonReply(HTTPStatus(err), openAIError(err))
	}
	return kserveError(err)
}
