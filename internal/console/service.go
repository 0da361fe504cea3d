package console

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/webhook"
)

type auditor = func(principal, detail string) error

// Host is what the console needs of the process that it runs in.
type Host struct {
	Backend Backend
	// Dir gets console.json and webhooks.json, once there is something to keep.
	Dir home.Dir
	// Config is the hutch.yaml in Dir. The console follows changes to it.
	Config *config.File
	// Roles is asked at every request.
	Roles func(uid uint32, person string) []string
	Audit auditor
	// Events is what the webhooks can take beside notices of proposals. It may be left out.
	Events eventlog.Log
	// ReviewProblems is called now and then while a webhook takes problems. It is nil on a hub, which hears of them.
	ReviewProblems func() error
	// Hold keeps a process that would exit when idle from doing so. It may be nil.
	Hold func() (release func())
}

// Service listens only while it is configured, a link is out or a browser is paired.
type Service struct {
	// Set by Start.
	Host
	ctx      context.Context
	pairings pairings
	routes   http.Handler
	work     sync.WaitGroup
	requests chan struct{} // a token for each one under way

	reconfigured   notify.Signal // the settings or the pairings have changed
	versionChanged notify.Signal
	version        atomic.Int64
	site           atomic.Pointer[site]            // nil while nothing listens
	hooks          atomic.Pointer[webhook.Outcome] // of the notices
	forwarded      atomic.Pointer[webhook.Outcome] // of the events

	adjusting sync.Mutex // for the listener
}

// Start serves the console until ctx ends.
func Start(ctx context.Context, host Host) *Service {
	s := &Service{
		Host: host, ctx: ctx, requests: make(chan struct{}, maxRequests),
		pairings: pairings{path: host.Dir.Path("console.json"), now: time.Now, links: map[string]link{}},
	}
	s.routes = s.router()
	s.version.Store(time.Now().UnixMicro()) // so that a page notices a restart
	s.hooks.Store(&webhook.Outcome{})
	s.forwarded.Store(&webhook.Outcome{})
	s.work.Go(func() { watchFile(ctx, s.Dir.Config(), s.reconfigured.Raise) })
	s.work.Go(s.run)
	s.work.Go(s.announce)
	if host.Events.View != nil {
		forwarder := webhook.NewForwarder(host.Events)
		s.work.Go(func() { s.forward(forwarder) })
	}
	return s
}

// Wait returns once the context has ended and the last request has.
func (s *Service) Wait() {
	s.work.Wait()
	for range maxRequests {
		s.requests <- struct{}{}
	}
}

// Link makes a sign-in link, and starts to listen if need be.
func (s *Service) Link(uid uint32, person string) (api.ConsoleLink, error) {
	defer s.reconfigured.Raise()
	token, made, err := s.pairings.invite(uid, person)
	if err != nil {
		return api.ConsoleLink{}, err
	}
	site, err := s.adjust()
	if err != nil || site == nil {
		s.pairings.withdraw(token)
		return api.ConsoleLink{}, fmt.Errorf("start the console: %w", cmp.Or(err, s.ctx.Err()))
	}
	return api.ConsoleLink{URL: site.url + "#/pair?token=" + token, Expires: made.expires.UTC(), Local: site.local, Problems: s.problems()}, nil
}

func (s *Service) problems() []string {
	if waiting, err := s.undelivered(); err != nil {
		return []string{fmt.Sprintf("notices that are not delivered: %d (%v)", waiting, err)}
	}
	return nil
}

// run keeps the listener as it should be, and tells the open pages of changes. Without a listener it sleeps.
func (s *Service) run() {
	const gather, listenAgain = 100 * time.Millisecond, 15 * time.Second
	release, logged := func() {}, ""
	defer func() { release() }()
	for s.ctx.Err() == nil {
		reconfigured := s.reconfigured.Next()
		proposals, tasks := s.Backend.Changed()
		wake := s.pairings.lastExpiry()
		site, err := s.adjust()
		logged = logOnce(logged, "the console is not as configured", err)
		release()
		if site == nil {
			proposals, tasks = nil, nil
		} else if s.Hold != nil && s.expected(site) {
			release = s.Hold()
		}
		if err != nil && site == nil {
			wake = time.Now().Add(listenAgain) // its address may not be up yet
		}
		s.version.Add(1)
		s.versionChanged.Raise()
		retry.Sleep(s.ctx, gather)
		s.await(wake, reconfigured, proposals, tasks)
	}
	_, _ = s.adjust()
}

// expected reports whether someone may come to the console at any moment.
func (s *Service) expected(site *site) bool {
	if site.settings.Listen != "" || !s.pairings.lastExpiry().IsZero() {
		return true
	}
	open, _ := s.Backend.Proposals(Filter{})
	return len(open.Items) > 0
}

// await returns at a time, unless that is zero; when a channel is closed; or when the service stops.
func (s *Service) await(until time.Time, a, b, c <-chan struct{}) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-due:
	case <-a:
	case <-b:
	case <-c:
	case <-s.ctx.Done():
	}
}

// logOnce logs an error unless its text is last, and returns that text for the next call.
func logOnce(last, what string, err error) string {
	if err == nil {
		return ""
	}
	if err.Error() != last {
		slog.Warn(what, "error", err)
	}
	return err.Error()
}
