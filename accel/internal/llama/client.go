package llama

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hutch/hutch/internal/errno"
	"github.com/hutch/hutch/internal/text"
)

// Tokens counts what a language model has read and written.
type Tokens struct{ Input, Output int }

// ErrConnection marks an error after which the server may still be working, or may have died.
var ErrConnection = errors.New("the connection to llama-server failed")

// ErrContext marks a prompt that is longer than the model's context.
var ErrContext = errors.New("the prompt is longer than the context")

// Client is for one goroutine at a time.
type Client struct {
	transport http.Transport
	counted   counters // after the last call
	streamed  bool     // the last call was a stream
}

// NewClient reaches the server through dial.
func NewClient(dial func() (net.Conn, error)) *Client {
	return &Client{transport: http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial() },
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
	}}
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://llama"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConnection, err)
	}
	return reply, nil
}

// Ready reports whether the model is loaded.
func (c *Client) Ready(ctx context.Context) bool {
	reply, err := c.send(ctx, http.MethodGet, "/health", nil)
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

// Call posts a request, and writes the reply to w: whole, or for a stream one event at a time.
func (c *Client) Call(ctx context.Context, path string, r Request, useCache bool, w io.Writer, limit int64) (tokens Tokens, err error) {
	c.streamed = r.Stream
	body, err := r.encode(useCache)
	if err != nil {
		return tokens, err
	}
	reply, err := c.send(ctx, http.MethodPost, path, body)
	if err != nil {
		return tokens, err
	}
	defer reply.Body.Close()
	content := &io.LimitedReader{R: reply.Body, N: limit + 1}
	pieces := bufio.NewReader(content)
	for last := false; !last; {
		var piece []byte
		if r.Stream && reply.StatusCode == http.StatusOK {
			piece, err = pieces.ReadBytes('\n')
			last = errors.Is(err, io.EOF)
		} else {
			piece, err = io.ReadAll(pieces)
			last = err == nil
		}
		switch {
		case content.N == 0:
			return tokens, errors.Join(errno.New(syscall.E2BIG, "its reply is larger than %d bytes (limits.infer_call in hutch.yaml)", limit), ErrConnection)
		case err != nil && !last:
			return tokens, fmt.Errorf("%w: %w", ErrConnection, err)
		}
		if err := inspect(piece, reply.StatusCode, &tokens); err != nil {
			return tokens, err
		}
		if piece = bytes.TrimSpace(piece); len(piece) > 0 {
			if _, err := w.Write(append(piece, "\n\n"...)); err != nil {
				return tokens, err
			}
		}
	}
	return tokens, nil
}

// Forget replaces the prompt that the server holds, and its counts, with those of a full stop.
func (c *Client) Forget(ctx context.Context, onlyEmbeds bool) error {
	path, fields := "/v1/completions", map[string]json.RawMessage{"prompt": []byte(`"."`), "max_tokens": []byte("1"), "temperature": []byte("0")}
	if onlyEmbeds {
		path, fields = "/v1/embeddings", map[string]json.RawMessage{"input": []byte(`"."`)}
	}
	_, err := c.Call(ctx, path, Request{fields: fields}, false, io.Discard, 1<<20)
	if err == nil {
		_, err = c.Settle(ctx, false)
	}
	return err
}

// inspect takes the counts of tokens from a reply or an event, and returns the error that it holds.
func inspect(piece []byte, status int, tokens *Tokens) error {
	var found struct {
		Error *failure
		Usage *struct {
			Input  int `json:"prompt_tokens"`
			Output int `json:"completion_tokens"`
		}
		Timings *struct {
			Cached int `json:"cache_n"`
			Input  int `json:"prompt_n"`
			Output int `json:"predicted_n"`
		}
	}
	_ = json.Unmarshal(bytes.TrimPrefix(piece, []byte("data:")), &found) // a stream also has blank lines, and [DONE]
	switch {
	case found.Error != nil:
		return found.Error.explain()
	case status != http.StatusOK:
		return fmt.Errorf("llama-server answered %d", status)
	case found.Usage != nil:
		*tokens = Tokens(*found.Usage)
	case found.Timings != nil:
		*tokens = Tokens{max(found.Timings.Cached, 0) + found.Timings.Input, found.Timings.Output}
	}
	return nil
}

// failure is an error as the server writes it.
type failure struct {
	Code          int
	Message, Type string
	Prompt        int `json:"n_prompt_tokens"`
	Context       int `json:"n_ctx"`
}

// badRequests are in the messages of mistakes that the server reports as its own. Clients would send those again.
var badRequests = []string{"input is not supported", "Failed to parse tools", "must not be empty"}

func (f failure) explain() error {
	message := text.Line(text.Clip(f.Message, 1024))
	switch {
	case f.Type == "exceed_context_size_error":
		return errno.Invalid("%w: it has %d tokens, and the context %d (shorten it, or give the model a larger context)", ErrContext, f.Prompt, f.Context)
	case strings.Contains(message, "is too large to process"):
		cause, _, _ := strings.Cut(message, ".")
		return errno.Invalid("%w: %s (split the text)", ErrContext, cause)
	case f.Code == http.StatusBadRequest || f.Code == http.StatusNotImplemented ||
		slices.ContainsFunc(badRequests, func(words string) bool { return strings.Contains(message, words) }):
		return errno.Invalid("%s", message)
	}
	return errors.New(cmp.Or(message, "llama-server failed"))
}

// counters are the server's own, since it started.
type counters struct{ read, written, steps, working int }

func (c *Client) count(ctx context.Context) (now counters, err error) {
	reply, err := c.send(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return now, err
	}
	defer reply.Body.Close()
	page, err := io.ReadAll(io.LimitReader(reply.Body, 64<<10))
	values := map[string]int{}
	for line := range strings.Lines(string(page)) {
		name, written, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, _ := strconv.ParseFloat(written, 64)
		values[strings.TrimPrefix(name, "llamacpp:")] = int(value)
	}
	return counters{
		read: values["prompt_tokens_total"], written: values["tokens_predicted_total"], steps: values["n_decode_total"],
		working: values["requests_processing"] + values["requests_deferred"],
	}, err
}

// Settle comes after each call, and estimates its tokens. For one that was cut off, it waits until the server has dropped it.
// It waits until ctx ends if the server never began that call, since it might still do so.
func (c *Client) Settle(ctx context.Context, cut bool) (Tokens, error) {
	// With no stream to write to, the server notices that a caller has left only after a second in which it has answered nobody.
	pause := 1250 * time.Millisecond
	if c.streamed {
		pause = 20 * time.Millisecond
	}
	for {
		now, err := c.count(ctx)
		if before := c.counted; err != nil || !cut || now.working == 0 && now.steps > before.steps {
			c.counted = now
			written := now.written - before.written
			if cut { // the server counts only the answers that it has finished
				written = now.steps - before.steps
			}
			return Tokens{max(now.read-before.read, 0), max(written, 0)}, err
		}
		time.Sleep(pause)
	}
}
