package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/config"
)

var errNoMessage = errors.New("no message has come since the node subscribed (have the device publish one, or retain its last)")

// Copy copies the message or the file. If the file has gone since, it takes the source's present one.
func (c *Change) Copy(ctx context.Context, s config.Source, limit Limit) (*Copy, error) {
	switch {
	case (c.Topic != "") != (s.MQTT != "") || s.Command != "":
		return nil, errors.New("hutch.yaml has made it another kind of source since it started this run")
	case c.Topic == "":
		return takeChosen(ctx, s, "", c.Path, limit)
	case s.MaxAge > 0 && c.Heard.IsZero():
		return nil, errors.New("its only message is a retained one, so max_age cannot be checked (wait for the device's next)")
	}
	if err := checkAge(time.Since(c.Heard), s.MaxAge); err != nil {
		return nil, fmt.Errorf("the message on %s %w", c.Topic, err)
	}
	taken, err := read(bytes.NewReader(c.Payload), limit)
	if err == nil {
		taken.From, taken.Modified = c.Topic, cmp.Or(c.Heard, taken.Modified)
	}
	return taken, err
}

// LastMessage copies the latest message of a topic source. If there is none, it waits for one for as long as given.
func (w *Watcher) LastMessage(ctx context.Context, name string, s config.Source, wait time.Duration, limit Limit) (*Copy, error) {
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	// A message from before an outage may be outdated, as may one that was followed by one too large.
	fault := func(state feedState) error { return cmp.Or(state.lost, state.unfit) }
	state := w.await(waiting, name, s, func(state feedState) bool { return state.message != nil && fault(state) == nil })
	if err := cmp.Or(context.Cause(ctx), fault(state)); err != nil {
		return nil, err
	}
	if state.message == nil {
		return nil, errNoMessage
	}
	return state.message.Copy(ctx, s, limit)
}
