package console

import (
	"slices"
	"time"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/webhook"
)

// maxNotices bounds what is looked at for the webhooks: the newest open proposals.
const maxNotices = 2000

// announce tells the webhooks of proposals. Without any it sleeps.
func (s *Service) announce() {
	const gather = 200 * time.Millisecond
	notifier, logged := webhook.NewNotifier(s.Dir.Path("webhooks.json")), ""
	var hooks []config.Webhook
	var open []webhook.Notice
	for s.ctx.Err() == nil {
		reconfigured, landed := s.reconfigured.Next(), notifier.Landed()
		proposals, _ := s.Backend.Changed()
		var outcome webhook.Outcome
		pause, started := gather, time.Now()
		if site := s.site.Load(); site == nil || len(site.settings.Webhooks) == 0 {
			proposals = nil
		} else if notices, err := s.notices(site); err != nil {
			outcome.Err, outcome.Retry = err, time.Now().Add(time.Minute)
		} else {
			pause += 10 * time.Since(started) // a large fleet never stops changing
			hooks, open = site.settings.Webhooks, notices
			outcome = notifier.Notify(s.ctx, hooks, open, time.Now())
		}
		s.hooks.Store(&outcome)
		logged = logOnce(logged, "a notice is not delivered", outcome.Err)
		s.await(outcome.Retry, reconfigured, proposals, landed)
		retry.Sleep(s.ctx, pause)
	}
	notifier.Wait()
	if hooks != nil {
		notifier.Notify(s.ctx, hooks, open, time.Now()) // to store what has arrived since
	}
}

// notices are for the proposals that need a person, oldest first.
func (s *Service) notices(site *site) (notices []webhook.Notice, err error) {
	fleet := s.Backend.Place().Fleet
	for filter := (Filter{}); len(notices) < maxNotices; {
		page, err := s.Backend.Proposals(filter)
		if err != nil {
			return nil, err
		}
		for _, p := range page.Items {
			if NeedsPerson(p) {
				notices = append(notices, webhook.NewNotice(&p, site.url, fleet != ""))
			}
		}
		filter.After = page.Next
		if page.Next == "" {
			break
		}
	}
	slices.Reverse(notices)
	return notices, nil
}
