package gate

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

// judged is a write that its verdict allows.
type judged struct {
	entry   *approval.Entry
	body    *io.SectionReader
	access  *access
	verdict grant.Verdict
}

// judgePlan judges a plan's requests by today's policy. If that refuses one, the error is an *approval.Reconsider.
func (g *Gate) judgePlan(ctx context.Context, cfg *config.Config, t *Task, e *approval.Entry, requests []plan.Request) (writes []judged, _ error) {
	for _, r := range requests {
		part := e.Part(r.Head)
		request, verdict, err := t.judgeStored(cfg, part, r.Body)
		if err != nil {
			return nil, err
		}
		if change := reconsider(part, verdict); change != nil && change.State == api.Denied {
			return nil, change
		}
		a, err := g.authorize(ctx, cfg, t, request, r.Secret)
		if err != nil {
			return nil, err
		}
		writes = append(writes, judged{part, r.Body, a, verdict})
	}
	return writes, nil
}

// CheckPlan implements approval.Sender. The writes that remain are judged and rehearsed again.
func (g *Gate) CheckPlan(ctx context.Context, e *approval.Entry, requests []plan.Request) error {
	cfg, err := g.Config()
	if err != nil {
		return err
	}
	task, err := g.LookupTask(e.Task)
	if err != nil {
		return err
	}
	done := e.NextWrite()
	writes, err := g.judgePlan(ctx, cfg, task, e, requests[done:])
	if err != nil {
		return err
	}
	for _, w := range writes {
		if change := reconsider(w.entry, w.verdict); change != nil {
			return change
		}
	}
	dryRuns, err := g.rehearseAgain(ctx, task, writes, e.Plan[len(e.Plan)-1].NoDryRun)
	if err != nil {
		return fmt.Errorf("rehearse it again: %w", err)
	}
	now := showPlan(requests[done:], dryRuns)
	unchanged := now.Effect == e.Effect
	if done > 0 { // a write that built on those which are done now has another dry run, so only the others can be compared
		unchanged = slices.EqualFunc(e.PlanEffects[done:], dryRuns, func(shown string, d preview.DryRun) bool { return shown == "" || shown == d.Effect })
	}
	if unchanged {
		return nil
	}
	now.State, now.Reason = api.Stale, "its effect has changed since it was shown"
	return now
}

// rehearseAgain takes the last write for one without a dry run, if whyClosed says so.
func (g *Gate) rehearseAgain(ctx context.Context, t *Task, writes []judged, whyClosed string) (dryRuns []preview.DryRun, err error) {
	rehearser := preview.NewRehearser()
	for i, w := range writes {
		d := preview.DryRun{Impossible: whyClosed}
		if whyClosed == "" || i < len(writes)-1 {
			d, err = g.dryRun(ctx, rehearser, t, w)
		}
		if err == nil && d.Impossible != "" {
			d, err = g.previewCloser(ctx, w, d.Impossible)
		}
		if err != nil {
			return nil, err
		}
		rehearser.Accept(d)
		d.Answer = preview.Answer{}
		dryRuns = append(dryRuns, d)
	}
	return dryRuns, nil
}
