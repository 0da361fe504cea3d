package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Client calls one node.
type Client struct{ transport http.RoundTripper }

// NewClientOver calls through any transport. It is for a hub, whose API has the same replies and errors as a node's.
func NewClientOver(transport http.RoundTripper) *Client { return &Client{transport} }

// NewClient calls a node through the socket that dial opens.
func NewClient(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{&http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableKeepAlives: true, // so that Go never sends a call twice
	}}
}

// Path fills a route's %s with escaped values.
func Path(route string, values ...string) string {
	escaped := make([]any, len(values))
	for i, value := range values {
		escaped[i] = strings.ReplaceAll(url.QueryEscape(value), "+", "%20") // right in a path and in a query
	}
	return fmt.Sprintf(route, escaped...)
}

// Call sends in as JSON, and decodes the answer into out. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	return c.Upload(ctx, method, path, in, nil, out)
}

// Upload is Call with a stream after the JSON.
func (c *Client) Upload(ctx context.Context, method, path string, in any, write func(io.Writer) error, out any) error {
	body, err := c.Open(ctx, method, path, in, write)
	if err != nil {
		return err
	}
	defer body.Close()
	if out == nil {
		_, err = io.Copy(io.Discard, body)
		return err
	}
	return json.NewDecoder(body).Decode(out)
}

// Open returns an answer as it arrives, while write may still be sending.
func (c *Client) Open(ctx context.Context, method, path string, in any, write func(io.Writer) error) (io.ReadCloser, error) {
	var head bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&head).Encode(in); err != nil {
			return nil, err
		}
	}
	body, failed := io.Reader(&head), make(chan error, 1)
	rest, pipe := io.Pipe()
	if write != nil {
		body = io.MultiReader(&head, rest)
		go func() {
			err := write(pipe)
			if err != nil && !errors.Is(err, io.ErrClosedPipe) {
				failed <- err
			}
			pipe.CloseWithError(err)
		}()
	}
	context.AfterFunc(ctx, func() { rest.Close() }) // the transport waits for a body that blocks
	request, err := http.NewRequestWithContext(ctx, method, "http://hutch/v1"+path, body)
	if err != nil {
		return nil, err
	}
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		rest.Close()
		select {
		case err = <-failed:
		default:
		}
		return nil, err
	}
	return answerOf(reply, rest)
}

// Raw sends content as it is, with its length. It also returns the answer's length, which is -1 if the node gave none.
func (c *Client) Raw(ctx context.Context, method, path string, content []byte) (io.ReadCloser, int64, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://hutch/v1"+path, bytes.NewReader(content))
	if err != nil {
		return nil, 0, err
	}
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, 0, err
	}
	body, err := answerOf(reply, http.NoBody)
	return body, reply.ContentLength, err
}

// answerOf returns a reply's body, or the node's refusal. rest is what is left of the request.
func answerOf(reply *http.Response, rest io.Closer) (io.ReadCloser, error) {
	answer := &answer{reply: reply, rest: rest}
	if reply.StatusCode < http.StatusBadRequest {
		return answer, nil
	}
	defer answer.Close()
	failure := &Error{Message: "the node answered " + reply.Status + " (is it an older hutch? hutch stop ends it)", Status: reply.StatusCode}
	_ = json.NewDecoder(reply.Body).Decode(failure)
	return nil, failure
}

// ErrNodeGone is the error of an answer that the node did not finish.
var ErrNodeGone = errors.New("the node went away")

type answer struct {
	reply *http.Response
	rest  io.Closer
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.reply.Body.Read(p)
	if failure := a.reply.Trailer.Get(ErrorTrailer); errors.Is(err, io.EOF) && failure != "" {
		return n, &Error{Message: failure}
	}
	if err != nil && !errors.Is(err, io.EOF) && a.reply.Request.Context().Err() == nil {
		err = ErrNodeGone
	}
	return n, err
}

func (a *answer) Close() error { return errors.Join(a.rest.Close(), a.reply.Body.Close()) }

// Events gives visit each event of an answer.
func Events(body io.Reader, visit func(Event) error) error {
	for decoder := json.NewDecoder(body); ; {
		var event Event
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if event.Error != "" {
			return &Error{Message: event.Error}
		}
		if err := visit(event); err != nil {
			return err
		}
	}
}
