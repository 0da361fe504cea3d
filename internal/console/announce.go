package console

import (
	"net/url"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/webhook"
)

// maxNotices bounds what is looked at for the webhooks: the newest open proposals.
const maxNotices = 2000

// announce tells the webhooks of proposals. Without any it sleeps.
func (s *Service) announce() {
	const gather = 200 * time.Millisecond
	notifier, logged := webhook.NewNotifier(s.Dir.Path("webhooks.json")), ""
	for s.ctx.Err() == nil {
		reconfigured := s.reconfigured.Next()
		proposals, _ := s.Backend.Changed()
		var outcome webhook.Outcome
		pause, started := gather, time.Now()
		if site := s.site.Load(); site == nil || len(site.settings.Webhooks) == 0 {
			proposals = nil
		} else if notices, err := s.notices(site); err != nil {
			outcome.Err = err
		} else {
			pause += 10 * time.Since(started) // a large fleet never stops changing
			outcome = notifier.Notify(s.ctx, site.settings.Webhooks, notices, time.Now())
		}
		s.hooks.Store(&outcome)
		logged = logOnce(logged, "a notice is not delivered", outcome.Err)
		s.await(outcome.Retry, reconfigured, proposals, nil)
		retry.Sleep(s.ctx, pause)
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
			if !NeedsPerson(p) {
				continue
			}
			which := url.Values{"id": {p.ID}}
			if fleet != "" {
				which.Set("node", p.Node)
			}
			notice := webhook.Notice{
				Node: p.Node, Proposal: p.ID, Revision: p.Revision, State: string(p.State), Task: p.Task, TaskName: p.TaskName,
				Method: p.Method, Expires: p.Expires, Link: site.url + "#/inbox?" + which.Encode(),
			}
			if target, err := url.Parse(p.URL); err == nil {
				notice.Host = target.Host
			}
			notices = append(notices, notice)
		}
		filter.After = page.Next
		if page.Next == "" {
			break
		}
	}
	slices.Reverse(notices)
	return notices, nil
}
