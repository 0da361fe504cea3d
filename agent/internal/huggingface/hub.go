package huggingface

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/download"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/text"
)

// Hub is Hugging Face, or a mirror. Close it after use.
type Hub struct {
	download.Transport
	endpoint *url.URL
	token    string
	backoff  retry.Backoff // between attempts
}

// NewHub reads HF_ENDPOINT and the token as Hugging Face's own tools do. It does not connect.
func NewHub() (*Hub, error) {
	written := cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co")
	endpoint, err := url.Parse(strings.TrimRight(written, "/"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT is not an address (write it as https://HOST)")
	}
	return &Hub{download.NewTransport(), endpoint, findToken(), retry.Backoff{Least: 500 * time.Millisecond, Most: 30 * time.Second}}, nil
}

// findToken falls back to the file that `hf auth login` writes.
func findToken() string {
	if token := strings.TrimSpace(os.Getenv("HF_TOKEN")); token != "" {
		return token
	}
	cache, _ := os.UserCacheDir()
	path := cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(cmp.Or(os.Getenv("HF_HOME"), cache+"/huggingface"), "token"))
	saved, _ := os.ReadFile(path) // most models need none
	return strings.TrimSpace(text.Decode(saved))
}

// isPrivate reports whether nobody can read what is sent to the endpoint.
func (h *Hub) isPrivate() bool {
	return h.endpoint.Scheme == "https" || download.IsLoopback(h.endpoint)
}

// RoundTrip adds the token for the endpoint alone. net/http would also send it to a subdomain or another port.
func (h *Hub) RoundTrip(request *http.Request) (*http.Response, error) {
	to := request.URL
	if to.Scheme != "https" && h.endpoint.Scheme == "https" {
		return nil, refusal{fmt.Errorf("it redirects to %.100q without TLS", to.Host), 0}
	}
	if h.token != "" && h.isPrivate() && to.Scheme == h.endpoint.Scheme && to.Host == h.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+h.token)
	}
	return h.Transport.RoundTrip(request)
}

// refusal is an error that another attempt would not mend.
type refusal struct {
	error
	status int
}

func isNotFound(err error) bool {
	refused, _ := errors.AsType[refusal](err)
	return refused.status == http.StatusNotFound
}

// request is one to the endpoint.
type request struct {
	method, path string
	from         int64 // the first byte that is wanted
	// redirected, if set, sees each redirect, and returns false to have that as the answer.
	redirected func(*http.Response) bool
}

// send makes a few attempts.
func (h *Hub) send(ctx context.Context, r request) (*http.Response, error) {
	const attempts = 4
	backoff := h.backoff
	for attempt := 1; ; attempt++ {
		response, err := h.sendOnce(ctx, r)
		if _, final := errors.AsType[refusal](err); err == nil || final || attempt == attempts || !retry.Sleep(ctx, backoff.Next()) {
			return response, err
		}
	}
}

func (h *Hub) sendOnce(ctx context.Context, r request) (*http.Response, error) {
	const mostRedirects = 10
	sent, err := http.NewRequestWithContext(ctx, r.method, h.endpoint.String()+r.path, nil)
	if err != nil {
		return nil, err
	}
	sent.Header.Set("User-Agent", "hutch")
	if r.from > 0 {
		sent.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.from))
	}
	client := http.Client{Transport: h, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > mostRedirects {
			return refusal{errors.New("it redirects without end"), 0}
		}
		if r.redirected != nil && !r.redirected(next.Response) {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(sent)
	if failure, ok := errors.AsType[*url.Error](err); ok { // its URL may be a signed one
		return nil, fmt.Errorf("reach %s: %w", h.endpoint.Host, failure.Err)
	}
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	return nil, h.explain(response)
}

func (h *Hub) explain(response *http.Response) error {
	status := response.StatusCode
	answer := fmt.Sprintf("%s answered %d %s", response.Request.URL.Host, status, http.StatusText(status))
	if reason := response.Header.Get("X-Error-Message"); reason != "" {
		answer += ": " + text.Line(text.Clip(reason, 300))
	}
	isDenied := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return fmt.Errorf("%s (try again later)", answer)
	case status == http.StatusNotFound:
		answer += " (check the repository, the file and the revision)"
	case isDenied && h.token == "":
		answer += " (check the name; for a private or gated model, set HF_TOKEN)"
	case isDenied && !h.isPrivate():
		answer += " (the token is not sent without TLS: give HF_ENDPOINT an https address)"
	case isDenied:
		answer += " (check the name, and that HF_TOKEN is valid and its owner has accepted the model's terms)"
	}
	return refusal{errors.New(answer), status}
}

func (h *Hub) getJSON(ctx context.Context, path string, into any) error {
	const most = 16 << 20
	response, err := h.send(ctx, request{method: http.MethodGet, path: path})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(text.NewReader(io.LimitReader(response.Body, most))).Decode(into)
}

// filePath is where a file of the reference's repository and revision is served.
func filePath(ref Reference, file string) string {
	return "/" + ref.Repo + "/resolve/" + escapedRevision(ref) + (&url.URL{Path: "/" + file}).EscapedPath()
}

func escapedRevision(ref Reference) string { return url.PathEscape(cmp.Or(ref.Revision, "main")) }
