package incus

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/text"
)

const (
	// callTimeout bounds one call or operation. A snapshot of a large VM on a card takes minutes.
	callTimeout = 10 * time.Minute
	maxReply    = 16 << 20
)

// client speaks Incus's REST API, in one project.
type client struct{ socket, project string }

// apiError is an error that the Incus daemon returned.
type apiError struct {
	code    int
	message string
}

func (r apiError) Error() string { return "Incus says: " + text.Line(shorten(r.message)) }

// shorten keeps both ends: Incus puts QEMU's whole command line before the cause.
func shorten(message string) string {
	const each = 250
	if len(message) <= 3*each {
		return message
	}
	return strings.ToValidUTF8(message[:each]+" … "+message[len(message)-2*each:], "")
}

func isNotFound(err error) bool {
	refused, ok := errors.AsType[apiError](err)
	return ok && refused.code == http.StatusNotFound
}

// reply is the envelope of every answer.
type reply struct {
	Type      string          `json:"type"` // sync, async or error
	Operation string          `json:"operation"`
	Code      int             `json:"error_code"`
	Error     string          `json:"error"`
	Metadata  json.RawMessage `json:"metadata"`
}

func (c client) get(ctx context.Context, path string, into any) error {
	answer, err := c.exchange(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(answer.Metadata, into); err != nil {
		return fmt.Errorf("read Incus's answer to %s: %w", path, err)
	}
	return nil
}

// change makes a request and waits for the operation that it starts, even if ctx ends meanwhile. Incus would carry on
// regardless, and would refuse to remove the instance while it is busy.
func (c client) change(ctx context.Context, method, path string, body any) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	answer, err := c.exchange(ctx, method, path, body)
	if err != nil || answer.Type != "async" {
		return err
	}
	var operation struct {
		Status string `json:"status"`
		Code   int    `json:"status_code"`
		Err    string `json:"err"`
	}
	id, _, _ := strings.Cut(answer.Operation, "?")
	if err := c.get(ctx, id+"/wait", &operation); err != nil {
		return err
	}
	if operation.Code != http.StatusOK {
		return apiError{operation.Code, strings.TrimSuffix(operation.Status+": "+operation.Err, ": ")}
	}
	return nil
}

func (c client) exchange(ctx context.Context, method, path string, body any) (answer reply, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, fmt.Errorf("no answer in %v", callTimeout))
	defer cancel()
	var content []byte
	if body != nil {
		content, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://incus"+path, bytes.NewReader(content))
	if err != nil {
		return answer, err
	}
	if c.project != "" {
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&project="+url.QueryEscape(c.project), "&")
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", c.socket)
	}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return answer, c.explain(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("%s did not answer as Incus does (%s): %w", c.socket, response.Status, err)
	}
	// A failed wait comes with status 200, so only the envelope counts.
	if answer.Type == "error" {
		return answer, apiError{answer.Code, answer.Error}
	}
	return answer, nil
}

func (c client) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("the node may not use Incus at %s (add its user to the group incus-admin, which is as powerful as root, and restart it)", c.socket)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("no Incus daemon listens at %s (install and start Incus, or set vm.incus.socket)", c.socket)
	}
	return fmt.Errorf("call Incus at %s: %w", c.socket, err)
}
