// Package bridge puts a node at the service of its fleet: it joins and leaves,
// turns operators' commands into calls on the node, and shows the link what to report.
package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/node"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/upgrade"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/converge"
	"github.com/hutch/hutch/sync/link"
)

// Fleet is a node's membership, if it has one. It is safe for concurrent use.
type Fleet struct {
	// Set by Start.
	ctx        context.Context
	parts      node.Parts
	version    string
	upgradeDue chan struct{} // with room for one

	changing sync.Mutex // one join or leave at a time; taken before mu

	mu      sync.Mutex
	link    *link.Link
	host    *host  // of that link
	stop    func() // ends the link, and waits for that
	problem error
}

// Start runs the node's link until ctx ends. A link that cannot start leaves the node to work alone.
func Start(ctx context.Context, n node.Parts, version string) *Fleet {
	f := &Fleet{ctx: ctx, parts: n, version: version, upgradeDue: make(chan struct{}, 1), stop: func() {}}
	if err := endTrial(n, errRestarted); err != nil {
		slog.Error("a config that did not pass its trial is still in force", "error", err)
	}
	member, err := link.Joined(n.Home)
	if member != nil {
		err = f.start(member)
	}
	f.problem = err
	if err != nil {
		slog.Error("the node is cut off from its fleet", "error", err)
		n.Proposals.Standing.SetOperators(heedsDenials)
	}
	return f
}

func (f *Fleet) start(member *link.Membership) (err error) {
	h := &host{Parts: f.parts, member: member, version: f.version, started: time.Now(), upgradeDue: f.upgradeDue}
	if h.link, err = link.Open(f.parts.DB, member, h, f.parts.Home.Path("incoming")); err != nil {
		return err
	}
	f.parts.Journal.HideWith(func() secret.Blanker { return h.subject().Blanker() })
	dropUnwantedRelease(h)
	if h.converger, err = converge.Open(f.parts.DB, h.link.Desired, observer{f.parts, f.version}); err != nil {
		return err
	}
	f.parts.Schedules.SetDispatchers(h.link.MayDispatch)
	f.parts.Proposals.Standing.SetOperators(h.heeds)
	ctx, cancel := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	running.Go(func() { h.link.Run(ctx) })
	running.Go(func() { h.repairPushed(ctx) })
	running.Go(func() { h.converger.Run(ctx) })
	running.Go(func() {
		for retry.Sleep(ctx, time.Hour) {
			dropUnwantedRelease(h)
		}
	})
	running.Go(func() {
		if h.link.Keys.AwaitWipe(ctx) && h.obeyWipe(ctx) {
			go f.leaveWiped(h.link) // leaving waits for this goroutine
		}
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.host = h
	f.link, f.problem, f.stop = h.link, nil, func() {
		cancel()
		running.Wait()
	}
	return nil
}

// Stop returns once the link has ended.
func (f *Fleet) Stop() {
	f.mu.Lock()
	stop := f.stop
	f.link, f.stop = nil, func() {}
	f.mu.Unlock()
	stop()
}

// Status returns nil for a node that is in no fleet.
func (f *Fleet) Status() *api.Link {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.problem != nil:
		return &api.Link{Problem: f.problem.Error()}
	case f.link != nil:
		status := f.link.Status()
		status.Rotated, status.Labels = f.host.rotationNote(), f.link.Desired.Labels()
		for _, p := range f.host.converger.Progress() {
			status.Deployments = append(status.Deployments, api.Deployed{Name: p.Name, Version: p.Version, State: p.State, Reason: p.Reason})
		}
		return &status
	}
	return nil
}

// Join enrols the node, and waits until the hub has answered or ctx ends. Without an
// answer the node goes on trying. After a refusal it is as it was before.
func (f *Fleet) Join(ctx context.Context, request api.Join) (*api.Link, error) {
	f.changing.Lock()
	defer f.changing.Unlock()
	token, err := link.ParseToken(request.Token)
	if err != nil {
		return nil, errkind.Invalid(err)
	}
	invited := token.Broker
	token.Broker = invited.With(request.Broker)
	member, err := token.Enrol(request.Name, f.parts.DB.Key(), slices.Compact(slices.Sorted(slices.Values(request.Allows))))
	if err != nil {
		return nil, errkind.Invalid(err)
	}
	before, _ := link.Joined(f.parts.Home)
	again := before != nil && before.CameBy(token)
	if before != nil && !again && !request.Replace {
		return nil, errkind.Invalid(fmt.Errorf("this node is %s in fleet %s already (add --replace to enrol it anew)", before.Name, before.Admin.Fingerprint()))
	}
	f.Stop()
	if again { // as at each boot: only the way to the broker and the opt-ins can change
		if before, err = link.Joined(f.parts.Home); before == nil { // the link may have rotated its keys until it stopped
			return nil, cmp.Or(err, errors.New("the node has left its fleet meanwhile"))
		}
		before.Reach, before.Allows = before.Rejoined(invited, request.Broker), member.Allows
		member = before
	}
	if err := errors.Join(member.Save(f.parts.Home), f.start(member)); err != nil {
		return nil, err
	}
	status := f.awaitWelcome(ctx)
	if status == nil || status.Refused == "" {
		return status, nil
	}
	if again && status.Enrolled { // it stays as it was, since it may have yet to obey an order to wipe itself
		return nil, errkind.Invalid(fmt.Errorf("the hub refuses: %s", status.Refused))
	}
	// An earlier enrolment is not taken up again, since its stored ids are gone and its commands could be replayed.
	return nil, errors.Join(errkind.Invalid(fmt.Errorf("the hub refuses, so the node is in no fleet: %s", status.Refused)), f.leave("the hub"))
}

func (f *Fleet) awaitWelcome(ctx context.Context) *api.Link {
	f.mu.Lock()
	l := f.link
	f.mu.Unlock()
	for l != nil {
		changed, status := l.Changed(), l.Status()
		if status.Refused != "" || status.Enrolled && status.Synced || ctx.Err() != nil {
			return f.Status()
		}
		_ = notify.Wait(ctx, changed)
	}
	return nil
}

// Leave removes the node's keys. Its tasks and schedules go on.
func (f *Fleet) Leave(principal string) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	if f.Status() == nil {
		return errkind.Invalid(errors.New("this node is in no fleet"))
	}
	return f.leave(principal)
}

func (f *Fleet) leave(principal string) error {
	f.Stop()
	f.parts.Proposals.Standing.SetOperators(nil)
	f.mu.Lock()
	f.problem = nil
	f.mu.Unlock()
	return errors.Join(f.parts.DB.Append(audit.Record{Kind: audit.Fleet, State: "left", Principal: principal}), link.Forget(f.parts.Home),
		upgrade.Store{Home: f.parts.Home}.DropWaiting(func(string) bool { return false }))
}
