// Package webhook tells people that a proposal waits, and passes on the events of a log. For the first,
// the open proposals are the queue: it stores only which of them each hook has heard of.
package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/retry"
)

const (
	firstPause = time.Second
	maxPause   = time.Minute

	// A burst has ended once no notice has come for burstGap, or after maxBurst.
	burstGap = time.Second
	maxBurst = 10 * time.Second
)

// Notifier delivers each notice at least once, alone or in a digest, and twice only after a crash or a lost answer.
// One goroutine uses it.
type Notifier struct {
	flights[delivery]
	told  told
	lanes map[string]*lane
}

// lane is the notices of one kind for one hook.
type lane struct {
	config.Webhook
	name     string
	number   int  // of the hook, in hutch.yaml
	expiring bool // the kind is config.Expiring

	waiting  map[string]time.Time // since when, by key
	posted   time.Time            // when its last post arrived
	lastKeys map[string]bool      // of that post
	failed   failure
}

// delivery is the notices that have arrived, and why the rest have not.
type delivery struct {
	arrived []Notice
	err     error
}

type failure struct {
	err     error
	backoff retry.Backoff
	due     time.Time
}

func (f failure) after(err error, now time.Time) failure {
	if err == nil {
		return failure{}
	}
	f.backoff.Least, f.backoff.Most = firstPause, maxPause
	f.err, f.due = err, now.Add(f.backoff.NextExact())
	return f
}

// NewNotifier keeps its memory in the file at path.
func NewNotifier(path string) *Notifier {
	return &Notifier{told: told{file: durable.JSONFile{Path: path, Format: 1}}}
}

// Outcome is what a Notify or a Forward left undone.
type Outcome struct {
	Waiting int
	Posting bool      // posts are under way; see Landed
	Retry   time.Time // when to call again; zero if only a change calls for that
	Err     error
	Unsaved bool // the database has refused a Forward's cursors
}

func (o *Outcome) retryBy(due time.Time) {
	if o.Retry.IsZero() || due.Before(o.Retry) {
		o.Retry = due
	}
}

// Notify notes the posts that have ended, and starts those that are due, of the open notices that a hook has not had.
// It waits for none. A hook that fails is left alone for a growing while.
func (n *Notifier) Notify(ctx context.Context, hooks []config.Webhook, open []Notice, now time.Time) (outcome Outcome) {
	n.told.load(now)
	ended := n.collect()
	for _, l := range n.lanesOf(hooks) {
		if result, has := ended[l.name]; has {
			n.note(l, result, now)
		}
		fresh, unanswered := n.pick(l, open, now, &outcome)
		if len(fresh) == 0 {
			l.failed = failure{}
			continue
		}
		outcome.Waiting += len(fresh)
		if l.failed.err != nil {
			outcome.Err = errors.Join(outcome.Err, fmt.Errorf("webhook %d: %w", l.number, l.failed.err))
		}
		if n.busy(l.name) || ctx.Err() != nil {
			continue
		}
		if due := l.due(fresh, unanswered); now.Before(due) {
			outcome.retryBy(due)
			continue
		}
		hook := l.Webhook
		n.start(l.name, func() delivery { return deliver(ctx, hook, fresh) })
	}
	outcome.Posting, outcome.Err = len(n.results) > 0, errors.Join(outcome.Err, n.told.sweep(now))
	return outcome
}

// lanesOf keeps the lanes that the hooks still have, and adds new ones.
func (n *Notifier) lanesOf(hooks []config.Webhook) (all []*lane) {
	kept := map[string]*lane{}
	add := func(number int, hook config.Webhook, expiring bool) {
		name := fmt.Sprintf("%.8x", sha256.Sum256([]byte(hook.URL)))
		if expiring {
			name += "-expiring"
		}
		for kept[name] != nil { // several hooks may have one URL
			name += "+"
		}
		l := cmp.Or(n.lanes[name], &lane{name: name, expiring: expiring})
		l.Webhook, l.number = hook, number
		kept[name], all = l, append(all, l)
	}
	for i, hook := range hooks {
		if hook.TakesApprovals() {
			add(i+1, hook, false)
		}
		if slices.Contains(hook.Kinds, config.Expiring) {
			add(i+1, hook, true)
		}
	}
	n.lanes = kept
	return all
}

func (l *lane) keyOf(notice Notice) string { return l.name + "/" + notice.key() }

func (n *Notifier) note(l *lane, result delivery, now time.Time) {
	l.failed = l.failed.after(result.err, now)
	if len(result.arrived) > 0 {
		l.posted, l.lastKeys = now, map[string]bool{}
	}
	for _, notice := range result.arrived {
		n.told.add(l.keyOf(notice), notice)
		l.lastKeys[l.keyOf(notice)] = true
	}
}

// pick returns the notices that a lane lacks, and whether one from its last post is still open.
func (n *Notifier) pick(l *lane, open []Notice, now time.Time, outcome *Outcome) (fresh []Notice, unanswered bool) {
	waiting := map[string]time.Time{}
	for _, notice := range open {
		key := l.keyOf(notice)
		if n.told.has(key, notice) {
			unanswered = unanswered || l.lastKeys[key]
			continue
		}
		if l.expiring {
			if !api.ProposalState(notice.State).Asks() {
				continue
			}
			if left := notice.Expires.Sub(now) - cmp.Or(time.Duration(l.Before), notice.lifetime/4); left > 0 {
				outcome.retryBy(now.Add(min(left, maxPause))) // no later, since the date may jump meanwhile
				continue
			}
			notice.Expiring = true
		}
		fresh, waiting[key] = append(fresh, notice), cmp.Or(l.waiting[key], now)
	}
	l.waiting = waiting
	return fresh, unanswered
}

// due is when to post. A burst is waited out, and a person who has yet to answer the last post gets the next only after the hook's digest time.
func (l *lane) due(fresh []Notice, unanswered bool) time.Time {
	if l.DigestTime() == 0 {
		return l.failed.due
	}
	var arrivals []time.Time
	for _, notice := range fresh {
		arrivals = append(arrivals, l.waiting[l.keyOf(notice)])
	}
	due := earlier(slices.MaxFunc(arrivals, time.Time.Compare).Add(burstGap), slices.MinFunc(arrivals, time.Time.Compare).Add(maxBurst))
	if unanswered {
		due = later(due, l.posted.Add(l.DigestTime()))
	}
	for i, notice := range fresh {
		if left := notice.Expires.Sub(arrivals[i]); left > 0 { // the person keeps at least half of the time to decide in
			due = earlier(due, arrivals[i].Add(left/2))
		}
	}
	return later(due, l.failed.due)
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// deliver posts in order, and stops at the first failure.
func deliver(ctx context.Context, hook config.Webhook, notices []Notice) (d delivery) {
	size := len(notices)
	if hook.DigestTime() == 0 {
		size = 1
	}
	for some := range slices.Chunk(notices, size) {
		if d.err = post(ctx, hook, together(some)); d.err != nil {
			break
		}
		d.arrived = append(d.arrived, some...)
	}
	return d
}
