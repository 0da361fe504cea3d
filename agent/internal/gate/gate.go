// Package gate stands between tasks and the world. It judges each request in
// one canonical form, adds secrets, turns writes into proposals and audits it all.
package gate

import (
	"context"
	"fmt"
	"slices"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/agent/internal/s3"
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/agent/internal/space"
	"github.com/hutch/hutch/agent/internal/spending"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

// Gate serves every task of a node. Set all the exported fields before using it.
type Gate struct {
	Config    func() (*config.Config, error)
	DB        *audit.DB
	Proposals *approval.Store
	Secrets   *secret.Store
	Spending  *spending.Ledger
	// Parts returns the folder for the parts of a task's uploads.
	Parts func(task string) s3.Parts
	// CountTokens adds a record's tokens to its task's totals. It commits the record with those, and along.
	CountTokens func(record audit.Record, along func(*audit.Tx) error) error
	// LookupTask returns a task, running or not, with every grant that it has had.
	LookupTask func(id string) (*Task, error)

	upstreams upstreams
	rates     rates
}

// Task is what the gate knows of a task. It does not change; a new one replaces it.
type Task struct {
	ID, Name string
	Grants   *grant.Set
	// Ancestors are the grants of the tasks that started this one, nearest first. Each must allow a request too.
	Ancestors []*grant.Set
	// AncestorIDs are those tasks, in the same order. A request counts against their rates.
	AncestorIDs []string
	// Schedule names the schedule that the task, or the root of its tree, is a run of. All runs count against the same rates.
	Schedule string
	// Owner is the same for the tasks that may supersede each other's proposals.
	Owner string
	// Trusted is set for an admin's task. On a node with no policy, such a task is bound only by its own grants.
	Trusted bool
	Lent    []string // the secrets that were given for this run alone
	// Attempt counts the times that the task was taken back to an earlier state.
	Attempt int
	// Inherited lists, for a fork, the writes that its parent sent after the fork's checkpoint.
	Inherited []api.EarlierWrite
	// InspectOnly is set for a fork that exists only to run one command in. It resumes none of its parent's requests.
	InspectOnly bool
	// Restored is set where a restore or damage has put the node's state back, so that it may have forgotten what the task sent.
	Restored bool
	// Space is the account that its bodies, replies and attachments are charged to. With nil they are not counted.
	Space *space.Account
}

var emptyPolicy, _ = grant.Compile(nil)

// Ceiling returns the policy that bounds the task, or nil for none. Without a policy, a task that is not Trusted may do nothing.
func (t *Task) Ceiling(cfg *config.Config) *grant.Set {
	if cfg.Ceiling() == nil && !t.Trusted {
		return emptyPolicy
	}
	return cfg.Ceiling()
}

// judge also settles how the request's path is spelt when it is sent.
func (t *Task) judge(cfg *config.Config, r *grant.Request) grant.Verdict {
	v := t.verdict(cfg, r)
	r.SettleSpelling(v, func(other *grant.Request) grant.Verdict { return t.verdict(cfg, other) })
	return v
}

func (t *Task) verdict(cfg *config.Config, r *grant.Request) grant.Verdict {
	v := grant.Judge(t.Grants, t.Ceiling(cfg), r, t.Ancestors...)
	if v.Class != grant.Write {
		return v
	}
	return grant.Waivers{Policy: t.Ceiling(cfg), Preapproved: cfg.PreapprovedLines()}.Apply(v, r, t.lineage()...)
}

func (t *Task) needsBody(cfg *config.Config, r *grant.Request) bool {
	return grant.NeedsBody(t.Grants, t.Ceiling(cfg), r, t.Ancestors...) || grant.NeedsBody(nil, cfg.PreapprovedLines(), r)
}

// lineage is the task's grants, and then its ancestors'.
func (t *Task) lineage() []*grant.Set { return append([]*grant.Set{t.Grants}, t.Ancestors...) }

// idOf is the task's own id for generation 0, its parent's for 1, and so on.
func (t *Task) idOf(generation int) string {
	if generation == 0 || generation > len(t.AncestorIDs) {
		return t.ID
	}
	return t.AncestorIDs[generation-1]
}

// access is what the gate needs to send one request: its credential, and the secrets to blank in its reply.
type access struct {
	cfg        *config.Config
	request    *grant.Request
	credential *secret.Credential // nil without one
	bodySum    []byte             // for a credential that signs
	blanker    secret.Blanker
}

// authorize finds a verdict's secret, once the verdict has allowed the request.
func (g *Gate) authorize(ctx context.Context, cfg *config.Config, t *Task, r *grant.Request, name string) (*access, error) {
	a := &access{cfg: cfg, request: r}
	if name != "" {
		err := checkTLS(cfg, r, name)
		if err != nil {
			return nil, err
		}
		if a.credential, err = g.credential(ctx, cfg, t, r, name); err != nil {
			return nil, err
		}
		a.blanker.Add(a.credential)
	}
	// A host can also repeat, in one reply, what it was sent with another request.
	seen := []string{"", name}
	for generation, grants := range t.lineage() {
		for _, granted := range grants.SecretsOn(r.Host) {
			if slices.Contains(seen, granted) {
				continue
			}
			seen = append(seen, granted)
			holder := &Task{ID: t.idOf(generation)}
			if _, err := g.Secrets.Lent(holder.ID, granted); err == nil {
				holder.Lent = []string{granted}
			}
			if other, err := g.credential(ctx, cfg, holder, r, granted); err == nil {
				a.blanker.Add(other)
			}
		}
	}
	return a, nil
}

// forbidden and unavailable mark errors that are hutch's refusals, not an upstream's failures.
type (
	forbidden   struct{ error }
	unavailable struct{ error }
)

func (f forbidden) Unwrap() error   { return f.error }
func (u unavailable) Unwrap() error { return u.error }

// CheckNamed says why the task may not have what an infer or source line names, or returns nil.
// The error is a *NotGranted.
func (t *Task) CheckNamed(cfg *config.Config, want grant.Rule) error {
	v := grant.JudgeNamed(t.Grants, t.Ceiling(cfg), want, t.Ancestors...)
	if v.Class != grant.Deny {
		return nil
	}
	refusal := &NotGranted{want: want, verdict: v}
	if v.Suggest != nil {
		refusal.Hint = &api.Refusal{Grant: *v.Suggest, Policy: v.ByPolicy}
	}
	return refusal
}

// NotGranted is the refusal of a model or a source.
type NotGranted struct {
	Hint *api.Refusal // nil if no line of the task's or the policy's would help

	want    grant.Rule
	verdict grant.Verdict
}

func (n *NotGranted) Error() string {
	place := "that task's grants"
	switch {
	case n.verdict.Malformed:
		return n.verdict.Reason
	case n.verdict.ByPolicy:
		place = "policy in hutch.yaml"
	case n.Hint != nil:
		place = "grants"
	}
	return fmt.Sprintf("%s (add %q to %s)", n.verdict.Reason, n.want.String(), place)
}
