package gate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/plan"
	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
)

// closer is a write that has no dry run, and so ends its plan.
type closer struct {
	entry *approval.Entry
	body  *io.SectionReader
	why   string
}

// closePlan proposes the draft's writes, and after them last, unless that is nil. If it cannot, it fails the step and returns nil.
func (t *turn) closePlan(last *closer) *approval.Entry {
	draft := t.currentDraft()
	e, err := t.proposePlan(draft, last)
	switch {
	case err != nil && t.ctx.Err() != nil: // a client that has left fails nothing
	case err != nil:
		draft = draft.Failed("its plan could not be proposed: " + err.Error())
	case last != nil:
		draft.Proposal = e.ID
		draft = draft.WithCloser(plan.Closer{Digest: last.entry.Digest, Proposal: e.ID})
	default:
		draft.Proposal = e.ID
	}
	t.setDraft(draft)
	return e
}

// proposePlan returns the proposal that these very requests have already made, or makes one.
func (c *call) proposePlan(draft plan.Draft, last *closer) (*approval.Entry, error) {
	var requests []plan.Request
	var dryRuns []preview.DryRun
	for _, w := range draft.Writes {
		requests, dryRuns = append(requests, w.Request()), append(dryRuns, w.DryRun)
	}
	if last != nil {
		requests = append(requests, plan.Request{Head: headOf(last.entry), Body: last.body})
	}
	cfg, err := c.gate.Config()
	if err = cmp.Or(err, c.gate.DB.Admit(c.ctx)); err != nil {
		return nil, err
	}
	body, err := c.gate.Proposals.Spool()
	if err != nil {
		return nil, err
	}
	defer body.Discard()
	e, err := c.draftPlan(cfg, draft.Step, requests, body)
	if err != nil {
		return nil, err
	}
	if old, err := c.earlierProposal(e); old != nil || err != nil {
		return old, err
	}
	writes, err := c.gate.judgePlan(c.ctx, cfg, c.task, e, requests)
	if err != nil {
		return nil, err
	}
	for _, w := range writes {
		if err := c.checkDenied(w.entry); err != nil {
			return nil, err
		}
	}
	limits, lifetime := c.applyVerdicts(cfg, e, writes)
	if err := cmp.Or(c.gate.Proposals.CheckLimits(e, limits), c.flagRepeats(c.task, c.id, e), c.flagMissedPlans(e)); err != nil {
		return nil, err
	}
	e.MayRepeat = e.MayRepeat || draft.Inherited
	if e.Approvers > 0 || e.MayRepeat {
		e.RequirePerson()
	}
	if last != nil {
		unrehearsed, err := c.gate.previewCloser(c.ctx, writes[len(writes)-1], last.why)
		if err != nil {
			return nil, err
		}
		dryRuns = append(dryRuns, unrehearsed)
	}
	shown := showPlan(requests, dryRuns)
	e.SetPreview(shown.Preview, shown.Effect)
	e.Plan, e.PlanEffects = shown.Plan, shown.PlanEffects
	stored, err := c.gate.Proposals.Add(e, body, lifetime, limits)
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// flagMissedPlans marks a plan that may repeat one which went out without the draft's knowledge. That needs no
// rewind: a plan can be proposed while its VM is being parked, and the restored draft then still holds its writes.
func (c *call) flagMissedPlans(e *approval.Entry) error {
	entries, err := c.gate.Proposals.OfTask(c.task.ID)
	plans := slices.DeleteFunc(entries, func(old *approval.Entry) bool { return old.Plan == nil })
	if missed := c.Ledger().Since(plans); len(missed) > 0 {
		e.MayRepeat = true
		if e.AlreadySent == nil {
			e.AlreadySent = missed[len(missed)-1:]
		}
	}
	return err
}

// draftPlan writes the requests to body, and returns their entry.
func (c *call) draftPlan(cfg *config.Config, step string, requests []plan.Request, body *durable.File) (*approval.Entry, error) {
	hash := sha256.New()
	if err := plan.Encode(space.MeteredWriter(io.MultiWriter(body, hash), c.task.Space.Meter(space.Half, 0)), requests); err != nil {
		return nil, err
	}
	size, err := body.Seek(0, io.SeekCurrent)
	e := &approval.Entry{Attempt: c.task.Attempt, Proposal: api.Proposal{
		Task: c.task.ID, TaskName: c.task.Name, Node: cfg.Name, Method: api.MethodPlan, URL: "plan:" + step, Header: http.Header{}, BodySize: size,
	}}
	e.Digest = api.WriteDigest(e.Method, e.URL, e.Header, "", hash.Sum(nil))
	// A step that runs again after a crash may plan something else, and the first plan must not stay open beside that.
	e.ScopedKeys = []string{"plan of " + c.task.ID}
	return e, err
}

// applyVerdicts gives a plan the strictest terms of all its writes.
func (c *call) applyVerdicts(cfg *config.Config, e *approval.Entry, writes []judged) (limits approval.Limits, lifetime time.Duration) {
	limits, lifetime = approval.Limits{Task: cfg.Limits.Proposals, Node: cfg.Limits.Pending}, time.Duration(cfg.Approvals.Expire)
	for _, w := range writes {
		v := w.verdict
		e.Rule, e.Approvers, e.StrictExpiry = cmp.Or(e.Rule, v.Rule), max(e.Approvers, v.Approvers), e.StrictExpiry || v.Expire > 0
		lifetime = min(lifetime, cmp.Or(v.Expire, lifetime))
		limits.Rates = append(limits.Rates, c.task.rates(v)...)
		c.task.setSupersedeKeys(e, v.Supersedes)
	}
	return limits, lifetime
}

// previewCloser previews a write that has no dry run, as it would be previewed by itself.
func (g *Gate) previewCloser(ctx context.Context, w judged, why string) (preview.DryRun, error) {
	alone := *w.entry
	alone.Approvers = 1 // the full preview, whoever will be asked
	if err := g.firstPreview(ctx, w.access, nil, w.verdict, &alone, w.body); err != nil {
		return preview.DryRun{}, err
	}
	return preview.Unrehearsed(writeOf(w.entry, w.body), why, preview.Preview{Text: alone.Preview, Effect: alone.Effect}), nil
}

// showPlan returns what approvers see of a plan, and what must still hold when it is sent.
func showPlan(requests []plan.Request, dryRuns []preview.DryRun) *approval.Reconsider {
	combined := preview.Combine(dryRuns)
	shown := &approval.Reconsider{Preview: combined.Text, Effect: combined.Effect}
	for i, r := range requests {
		d := dryRuns[i]
		shown.Plan = append(shown.Plan, api.PlannedWrite{
			Method: r.Method, URL: r.URL, Secret: r.Secret, Opaque: r.Opaque, Unchanged: d.Unchanged, NoDryRun: d.Impossible,
		})
		if d.Builds {
			d.Effect = ""
		}
		shown.PlanEffects = append(shown.PlanEffects, d.Effect)
	}
	return shown
}
