package hub

import (
	"context"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/retry"
)

const (
	// A node may answer a greeting with two messages, and some brokers drop those past 100 a second.
	greetingsPerRound = 10
	roundEvery        = 250 * time.Millisecond
	// The waits after a node's greetings double, so it counts as offline after 14 s, and is asked for two minutes.
	firstWait     = 2 * time.Second
	offlineAfter  = 3
	mostGreetings = 7
	// longestSilence is more than the time between an idle node's statuses.
	longestSilence = 20 * time.Minute
)

// rollCall greets the nodes whose state is in doubt until they send a status. A broker may
// withhold retained statuses, keep stale ones, and drop or reorder statuses and wills.
type rollCall struct {
	nodes  *Nodes
	events *Events
	out    *sender

	mu        sync.Mutex
	inquiries map[string]*inquiry // by address
}

type inquiry struct {
	began, due time.Time
	greetings  int
}

// ask greets a node after a wait, in which a status that is on its way can still arrive.
func (rc *rollCall) ask(address string, now time.Time, wait time.Duration) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if c := rc.inquiries[address]; c == nil || c.greetings >= offlineAfter {
		rc.inquiries[address] = &inquiry{began: now, due: now.Add(wait)}
	}
}

// answered reports whether the node had been greeted.
func (rc *rollCall) answered(address string) bool {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	c := rc.inquiries[address]
	delete(rc.inquiries, address)
	return c != nil && c.greetings > 0
}

// askAll is for a new connection.
func (rc *rollCall) askAll(now time.Time) {
	rc.mu.Lock()
	clear(rc.inquiries)
	rc.mu.Unlock()
	for _, address := range rc.nodes.addresses(func(*member) bool { return true }) {
		rc.ask(address, now, 2*roundEvery)
	}
}

// askSilent finds the nodes whose will was lost.
func (rc *rollCall) askSilent(now time.Time) {
	silent := func(m *member) bool { return m.online && m.Status.Number > 0 && now.Sub(m.heard) > longestSilence }
	for _, address := range rc.nodes.addresses(silent) {
		rc.ask(address, now, 0)
	}
}

// run works for as long as a connection lasts.
func (rc *rollCall) run(ctx context.Context) {
	const roundsPerMinute = int(time.Minute / roundEvery)
	for round := 1; retry.Sleep(ctx, roundEvery); round++ {
		switch {
		case round == 1, round == 8, round == 32: // more than once, since any of them may be dropped
			rc.out.greetAll()
		case round%roundsPerMinute == 0:
			rc.askSilent(time.Now())
		}
		rc.round(time.Now())
	}
}

// round sends some of the greetings that are due, those that have waited longest first.
func (rc *rollCall) round(now time.Time) {
	for range greetingsPerRound {
		address, c := rc.next(now)
		if address == "" {
			return
		}
		if c.greetings >= offlineAfter {
			rc.nodes.markSilent(address, c.began)
			rc.events.noteSilent(address)
		}
		rc.out.greet(address)
	}
}

// next counts a greeting, and returns its inquiry as that was before.
func (rc *rollCall) next(now time.Time) (address string, before inquiry) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	for other, c := range rc.inquiries {
		if !c.due.After(now) && (address == "" || c.due.Before(before.due)) {
			address, before = other, *c
		}
	}
	if c := rc.inquiries[address]; c != nil {
		c.due = now.Add(firstWait << c.greetings)
		c.greetings++
		if c.greetings == mostGreetings {
			delete(rc.inquiries, address)
		}
	}
	return address, before
}
