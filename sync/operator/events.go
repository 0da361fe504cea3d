package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/view"
)

// Now stands for the cursor of the hub's latest event.
const Now = "now"

// EventReader reads the fleet's events, each once and in order.
type EventReader struct {
	After  string // a cursor or Now, which moves on with each event; empty for the oldest that the hub has
	Node   string
	Kinds  []string
	Follow bool // wait for more, and outlast the hub's restarts
	// Visit gets each event, and the JSON that it came in. Its error ends the reading.
	Visit func(api.NodeEvent, json.RawMessage) error
	// Trouble is told why a Follow has lost the hub, and nil when it has it again.
	Trouble func(error)

	lost string // what Trouble was last told
}

type visitError struct{ error }

// Read returns at the log's end or, with Follow, when ctx ends or the hub refuses.
func (r *EventReader) Read(ctx context.Context, c *Client) error {
	backoff := retry.Backoff{Least: time.Second / 4, Most: 15 * time.Second}
	for {
		began := time.Now()
		err := r.readOnce(ctx, c)
		if stopped, ok := errors.AsType[visitError](err); ok {
			return stopped.error
		}
		refusal, _ := errors.AsType[*api.Error](err)
		if !r.Follow || ctx.Err() != nil || refusal != nil && isFinal(refusal.Status) {
			return err
		}
		if time.Since(began) > backoff.Most {
			backoff.Reset()
		}
		if r.lost != err.Error() {
			r.lost = err.Error()
			r.Trouble(err)
		}
		retry.Sleep(ctx, backoff.Next())
	}
}

// isFinal reports whether the same call would be refused again. An error within a stream has no status, and the next call tells.
func isFinal(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

var errHubGone = errors.New("the hub went away")

func (r *EventReader) readOnce(ctx context.Context, c *Client) error {
	if err := c.Sync(ctx); err != nil { // each time, since a restored hub may not know this key until then
		return err
	}
	if r.After == Now {
		status, err := Get[view.Status](ctx, c, "/status")
		if err != nil {
			return err
		}
		r.After = status.Cursor
	}
	query := url.Values{"after": {r.After}, "node": {r.Node}, "kind": r.Kinds, "follow": {fmt.Sprint(r.Follow)}}
	stream, err := c.API.Open(ctx, http.MethodGet, "/events?"+query.Encode(), nil, nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	if r.lost != "" {
		r.lost = ""
		r.Trouble(nil)
	}
	for decoder := json.NewDecoder(stream); ; {
		var raw json.RawMessage
		var event api.NodeEvent
		switch err := decoder.Decode(&raw); {
		case errors.Is(err, io.EOF) && !r.Follow:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, api.ErrNodeGone):
			return errHubGone
		case err != nil:
			return err
		}
		if err := json.Unmarshal(raw, &event); err != nil {
			return visitError{fmt.Errorf("read the event after %s: %w", r.After, err)}
		}
		if err := r.Visit(event, raw); err != nil {
			return visitError{err}
		}
		r.After = event.Cursor
	}
}
