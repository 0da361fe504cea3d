package accel

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/hutch/hutch/accel/internal/kserve"
	"github.com/hutch/hutch/accel/tensor"
	"github.com/hutch/hutch/internal/errno"
)

var modelRoute = regexp.MustCompile(`^/v2/models/([^/]{1,80})(?:/versions/1)?(/ready|/infer)?/?$`)

// serveKServe answers a request of the Open Inference Protocol.
func (s *TaskSession) serveKServe(ctx context.Context, request *http.Request) *http.Response {
	route, selected := request.Method+" "+request.URL.Path, ""
	if parts := modelRoute.FindStringSubmatch(request.URL.Path); parts != nil {
		route, selected = request.Method+" model"+parts[2], parts[1]
	}
	switch route {
	case "GET /v2", "GET /v2/":
		return jsonReply(http.StatusOK, map[string]any{"name": "hutch", "version": "2", "extensions": []string{"binary_tensor_data"}})
	case "GET /v2/health/live":
		return jsonReply(http.StatusOK, map[string]bool{"live": true})
	case "GET /v2/health/ready":
		return jsonReply(http.StatusOK, map[string]bool{"ready": true})
	case "GET /v2/models", "GET /v2/models/":
		return jsonReply(http.StatusOK, map[string][]string{"models": append([]string{}, s.host.Granted()...)})
	case "GET model", "GET model/ready":
		answer, err := s.host.Do(ctx, selected, Call{Op: Describe})
		if err != nil {
			return kserveError(err)
		}
		if route == "GET model/ready" {
			return jsonReply(http.StatusOK, map[string]any{"name": selected, "ready": true})
		}
		return jsonReply(http.StatusOK, describe(selected, answer))
	case "POST model/infer":
		reply, err := s.infer(ctx, selected, request)
		if err != nil {
			return kserveError(err)
		}
		return reply
	}
	return kserveError(errno.New(syscall.ENOENT, "there are only GET /v2, /v2/health/live, /v2/health/ready, /v2/models, "+
		"/v2/models/NAME and /v2/models/NAME/ready, and POST /v2/models/NAME/infer"))
}

func describe(name string, answer Answer) map[string]any {
	platform := "onnx_onnxv1"
	if answer.Signature.Outputs == nil {
		platform = "vaccel"
	}
	return map[string]any{
		"name": name, "versions": []string{"1"}, "platform": platform, "parameters": map[string]string{"provider": answer.Signature.Provider},
		"inputs": append([]tensor.Tensor{}, answer.Signature.Inputs...), "outputs": append([]tensor.Tensor{}, answer.Signature.Outputs...),
	}
}

func (s *TaskSession) infer(ctx context.Context, selected string, request *http.Request) (reply *http.Response, err error) {
	if err := s.host.Check(ctx, selected); err != nil {
		return nil, err
	}
	buffers, err := s.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.release(buffers)
		} else {
			reply.Body = releasingBody{reply.Body, func() { s.release(buffers) }}
		}
	}()
	limit := s.host.MaxCall()
	body, err := readBody(request, buffers, limit)
	if err != nil {
		return nil, err
	}
	headLength := request.Header.Get(kserve.HeadLength)
	raw := request.URL.Query().Has("raw") && !slices.Contains([]string{"0", "false"}, request.URL.Query().Get("raw"))
	parsed := &kserve.Request{Picture: body}
	if !kserve.IsPicture(body, headLength, request.Header.Get("Content-Type")) {
		if parsed, err = kserve.Parse(body, headLength, limit); err != nil {
			return nil, err
		}
	} else if !raw {
		answer, err := s.host.Do(ctx, selected, Call{Op: Classify, Picture: body})
		return jsonReply(http.StatusOK, answer.Result), err
	}
	call := Call{Op: Tensors, Inputs: parsed.Inputs, Outputs: parsed.Outputs, spare: &buffers.out}
	switch {
	case parsed.Picture != nil && (raw || parsed.Raw):
		parsed.Raw = true
		call = Call{Op: Raw, Picture: parsed.Picture, Outputs: parsed.Outputs, spare: &buffers.out}
	case parsed.Picture != nil:
		call = Call{Op: Classify, Picture: parsed.Picture}
	}
	answer, err := s.host.Do(ctx, selected, call)
	if err == nil && call.Op == Classify {
		answer.Outputs, err = parsed.PictureOutputs(answer.Result)
	}
	if err != nil {
		return nil, err
	}
	pieces, err := parsed.Reply(selected, answer.Outputs, answer.Placement, limit)
	if err != nil {
		return nil, err
	}
	reply = &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	if len(pieces) > 1 {
		reply.Header = http.Header{"Content-Type": {"application/octet-stream"}, kserve.HeadLength: {strconv.Itoa(len(pieces[0]))}}
	}
	for _, piece := range pieces {
		reply.ContentLength += int64(len(piece))
	}
	reply.Body = io.NopCloser((*net.Buffers)(&pieces))
	return reply, nil
}

// releasingBody is a reply that points into a call's buffers, and releases them when it is closed.
type releasingBody struct {
	io.Reader
	release func()
}

func (b releasingBody) Close() error {
	b.release()
	return nil
}

func readBody(request *http.Request, buffers *callBuffers, limit int64) (body []byte, err error) {
	content, length, err := decompress(request, limit)
	switch {
	case err != nil:
		return nil, err
	case length > limit:
		return nil, tooLarge(limit)
	case length >= 0:
		body = buffers.request(int(length))
		_, err = io.ReadFull(content, body)
	default:
		if body, err = io.ReadAll(io.LimitReader(content, limit+1)); int64(len(body)) > limit {
			return nil, tooLarge(limit)
		}
	}
	if err != nil {
		return nil, errno.Invalid("the request was cut off: %w", err)
	}
	return body, nil
}

// decompress returns a request's body as it was before any compression, and its length or -1.
func decompress(request *http.Request, limit int64) (content io.Reader, length int64, err error) {
	switch encoding := strings.ToLower(request.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return request.Body, request.ContentLength, nil
	case "gzip":
		content, err = gzip.NewReader(io.LimitReader(request.Body, limit))
	case "deflate":
		content, err = zlib.NewReader(io.LimitReader(request.Body, limit))
	default:
		err = errors.New("hutch reads only gzip and deflate")
	}
	if err != nil {
		return nil, 0, errno.Invalid("the request cannot be decompressed: %w (check its Content-Encoding)", err)
	}
	return content, -1, nil
}

// HTTPStatus is the status that stands for the outcome of a call.
func HTTPStatus(err error) int {
	if err == nil {
		return http.StatusOK
	}
	return cmp.Or(map[syscall.Errno]int{
		syscall.EINVAL: http.StatusBadRequest, syscall.ENOTSUP: http.StatusBadRequest, syscall.ENOENT: http.StatusNotFound,
		syscall.EACCES: http.StatusForbidden, syscall.EPERM: http.StatusForbidden, syscall.E2BIG: http.StatusRequestEntityTooLarge,
		syscall.EAGAIN: http.StatusServiceUnavailable, syscall.ELIBACC: http.StatusServiceUnavailable, syscall.ENODEV: http.StatusServiceUnavailable,
		syscall.ENOMEM: http.StatusInsufficientStorage, syscall.ETIMEDOUT: http.StatusGatewayTimeout,
	}[errno.Of(err)], http.StatusInternalServerError)
}

// kserveError is a failure as the Open Inference Protocol has it.
func kserveError(err error) *http.Response {
	return jsonReply(HTTPStatus(err), map[string]string{"error": err.Error()})
}

func jsonReply(status int, value any) *http.Response {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	header := http.Header{"Content-Type": {"application/json"}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(&body), ContentLength: int64(body.Len())}
}
