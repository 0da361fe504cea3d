package gate

import (
	"fmt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
)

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
