package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/store"
)

// cursorsKey has, in store.Meta, how far each hook has got. It is beside the events, so that a backup has both or neither.
const cursorsKey = "webhook-cursors"

// InUse reports whether any webhook took events when the Forwarder last looked.
func InUse(tx *bolt.Tx) bool { return store.Meta.In(tx).Get([]byte(cursorsKey)) != nil }

// Forwarder posts a log's events to the webhooks that take their kinds: in order, at least once, and twice only
// after a crash or a lost answer. One goroutine uses it.
type Forwarder struct {
	flights[progress]
	log      eventlog.Log
	cursors  map[string]string // by hook
	stored   map[string]string // which lag while the database takes no writes
	failures map[string]failure
	began    string // the log's end when the Forwarder was made, until the first Forward
}

// NewForwarder takes up where the last one left off.
func NewForwarder(log eventlog.Log) *Forwarder {
	f := &Forwarder{log: log}
	_ = log.View(func(tx *bolt.Tx) error { // the database reports its own failures
		f.began = eventlog.End(tx)
		return store.Meta.Get(tx, cursorsKey, &f.stored)
	})
	f.cursors = f.stored
	return f
}

// follower is one hook, during one Forward.
type follower struct {
	config.Webhook
	number int // in hutch.yaml
	name   string
	cursor string
	failed failure
}

// progress is how far a hook has got in one turn, and what stopped it.
type progress struct {
	cursor string
	err    error
}

// followers returns the hooks that take events. One that is new starts at start.
func (f *Forwarder) followers(hooks []config.Webhook, start string) (all []*follower) {
	seen := map[string]int{}
	for i, hook := range hooks {
		if hook.TakesEvents() {
			seen[hook.URL]++
			name := fmt.Sprintf("%.8x/%d", sha256.Sum256([]byte(hook.URL)), seen[hook.URL])
			all = append(all, &follower{hook, i + 1, name, cmp.Or(f.cursors[name], start), f.failures[name]})
		}
	}
	return all
}

// Forward notes the posts that have ended, and starts to post some of what each hook lacks. It waits for none.
// console is the URL that links start with. A hook that fails is left alone for a growing while.
func (f *Forwarder) Forward(ctx context.Context, hooks []config.Webhook, console string, now time.Time) (outcome Outcome) {
	var start, end string
	outcome.Err = f.log.View(func(tx *bolt.Tx) error {
		end = eventlog.End(tx)
		start = cmp.Or(f.began, end)
		if f.log.Local { // it has only what some hook has asked for, and not yet had
			start = eventlog.Oldest(tx)
		}
		return nil
	})
	if outcome.Err != nil {
		return outcome
	}
	followers, ended := f.followers(hooks, start), f.collect()
	f.began, f.cursors, f.failures = "", map[string]string{}, map[string]failure{}
	for _, h := range followers {
		if turn, has := ended[h.name]; has {
			h.cursor, h.failed = turn.cursor, h.failed.after(turn.err, now)
		}
		f.cursors[h.name], f.failures[h.name] = h.cursor, h.failed
		if err := errors.Join(h.failed.err, f.misfit(h)); err != nil {
			outcome.Err = errors.Join(outcome.Err, fmt.Errorf("webhook %d: %w", h.number, err))
		}
		if h.cursor == end && h.failed.err == nil {
			continue
		}
		outcome.Waiting += max(int(eventlog.Number(end))-int(eventlog.Number(h.cursor)), 1)
		switch {
		case f.busy(h.name) || ctx.Err() != nil:
		case now.Before(h.failed.due):
			outcome.retryBy(h.failed.due)
		default:
			f.start(h.name, func() progress {
				err := f.catchUp(ctx, h, console)
				return progress{h.cursor, err}
			})
		}
	}
	outcome.Posting = len(f.results) > 0
	if err := f.save(); err != nil {
		outcome.Err, outcome.Unsaved = errors.Join(outcome.Err, err), true
		outcome.retryBy(now.Add(maxPause))
	}
	return outcome
}

func (f *Forwarder) misfit(h *follower) error {
	for _, kind := range h.Kinds {
		if f.log.Local && !config.IsNotice(kind) && !slices.Contains(api.LocalEventKinds, kind) {
			return fmt.Errorf("only a hub has events of the kind %s", kind)
		}
	}
	return nil
}

// catchUp moves a hook's cursor past what it posts or passes over. It stops after a short while, so that the cursor gets stored.
func (f *Forwarder) catchUp(ctx context.Context, h *follower, console string) error {
	const turn = 2 * time.Second
	for began := time.Now(); ; {
		events, err := f.read(h.cursor)
		for _, e := range events {
			if e.IsOf(h.Kinds) {
				if err := post(ctx, h.Webhook, newEvent(e, console)); err != nil {
					return err
				}
			}
			h.cursor = e.Cursor
			if time.Since(began) > turn {
				return nil
			}
		}
		if len(events) == 0 {
			return err
		}
	}
}

// read gives a marker in place of events that are lost, since a webhook has nobody to return an error to.
func (f *Forwarder) read(after string) (events []api.NodeEvent, _ error) {
	err := f.log.View(func(tx *bolt.Tx) (err error) {
		events, err = eventlog.Read(tx, after)
		return err
	})
	if gap, ok := errors.AsType[*eventlog.GapError](err); ok {
		return []api.NodeEvent{{Cursor: gap.Resume, Time: time.Now().UTC(), Kind: api.EventGap, Reason: gap.Why}}, nil
	}
	return events, err
}

// save writes nothing unless a cursor has moved.
func (f *Forwarder) save() error {
	if maps.Equal(f.cursors, f.stored) {
		return nil
	}
	err := f.log.Update(func(tx *bolt.Tx) error {
		err := eventlog.DropOldest(tx, func(e api.NodeEvent, _ int64) bool { return f.log.Local && f.allHave(e.Cursor) })
		if len(f.cursors) == 0 {
			return errors.Join(err, store.Meta.In(tx).Delete([]byte(cursorsKey)))
		}
		return errors.Join(err, store.Meta.Put(tx, cursorsKey, f.cursors))
	})
	if err == nil {
		f.stored = f.cursors
	}
	return err
}

func (f *Forwarder) allHave(cursor string) bool {
	for _, at := range f.cursors {
		if eventlog.Number(at) < eventlog.Number(cursor) {
			return false
		}
	}
	return true
}
