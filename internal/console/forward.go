package console

import (
	"errors"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/webhook"
)

// forward gives the webhooks the events that they take. Without any such hook it sleeps.
func (s *Service) forward(forwarder *webhook.Forwarder) {
	const gather, reviewEvery = 200 * time.Millisecond, time.Minute
	var hooks []config.Webhook
	for logged := ""; s.ctx.Err() == nil; retry.Sleep(s.ctx, gather) {
		reconfigured, committed, landed := s.reconfigured.Next(), s.Events.Changed(), forwarder.Landed()
		cfg, err := s.Config.Current()
		site := s.site.Load()
		if err != nil || site == nil && len(cfg.Console.Webhooks) > 0 { // each hook keeps its place until the console is up
			s.await(time.Now().Add(reviewEvery), reconfigured, nil, nil)
			continue
		}
		hooks = cfg.Console.Webhooks
		url := ""
		if site != nil {
			url = site.url
		}
		reviews := s.ReviewProblems != nil && cfg.Console.Takes(&api.NodeEvent{Kind: api.EventProblems})
		if reviews {
			err = s.ReviewProblems()
		}
		outcome := forwarder.Forward(s.ctx, hooks, url, time.Now())
		outcome.Err = errors.Join(outcome.Err, err)
		s.forwarded.Store(&outcome)
		logged = logOnce(logged, "an event is not delivered", outcome.Err)

		wake := outcome.Retry // which is never later than the next review
		if reviews && wake.IsZero() {
			wake = time.Now().Add(reviewEvery)
		}
		// A commit that fails wakes this loop too, so after one it goes by the clock.
		if err != nil || outcome.Unsaved || !slices.ContainsFunc(hooks, config.Webhook.TakesEvents) {
			committed = nil
		}
		s.await(wake, reconfigured, committed, landed)
	}
	forwarder.Wait()
	if slices.ContainsFunc(hooks, config.Webhook.TakesEvents) {
		forwarder.Forward(s.ctx, hooks, "", time.Now()) // to store what has arrived since
	}
}

// undelivered sums up the notices and the events.
func (s *Service) undelivered() (waiting int, _ error) {
	notices, events := s.hooks.Load(), s.forwarded.Load()
	return notices.Waiting + events.Waiting, errors.Join(notices.Err, events.Err)
}
