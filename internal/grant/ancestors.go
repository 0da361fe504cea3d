package grant

import (
	"cmp"
	"slices"
	"strings"
)

const ancestorSide = "the grants of a task that started this one"

// Judge lets the task's grants, each ancestor's and the policy classify r on their own, and the
// strictest verdict holds. Ancestors come nearest first. A nil policy is no ceiling. The request
// must come from Canonical or Connection, with its body if NeedsBody says so.
func Judge(task, policy *Set, r *Request, ancestors ...*Set) Verdict {
	s := newSubject(r)
	v := judge(task, policy, s)
	for i, ancestor := range ancestors {
		above := judge(ancestor, policy, s)
		above.Reason = strings.ReplaceAll(above.Reason, taskSide, ancestorSide)
		switch {
		case above.Class == Deny && !above.ByPolicy:
			above.Suggest, above.OrRead = nil, nil // no line of the task's own would help
			return above
		case v.Class == Deny:
		case above.Class == Deny:
			return above
		case v.Secret != "" && !slices.Contains(ancestor.scope(s).find().secrets(), v.Secret):
			return Verdict{Class: Deny, Reason: "not allowed by " + ancestorSide + ": no line gives it the secret " + v.Secret}
		default:
			v.tighten(above, i+1)
		}
	}
	return v
}

// tighten adds the demands of an ancestor that also allows the request.
func (v *Verdict) tighten(above Verdict, generation int) {
	if above.Class == Write && (v.Class == Read || above.Approvers > v.Approvers) {
		v.Class, v.Rule, v.Reason, v.Approvers, v.DryRun = Write, above.Rule, above.Reason, above.Approvers, above.DryRun
	}
	// A preview is sent before approval, so every ancestor must name the same API.
	if generation == 1 {
		v.API = above.API
	} else if v.API != above.API {
		v.API = ""
	}
	v.Opaque = v.Opaque || above.Opaque
	if v.Opaque {
		v.DryRun = nil
	}
	v.Expire = sooner(v.Expire, above.Expire)
	for _, rate := range above.Rates {
		if !rate.Policy {
			rate.Generation = generation
		}
		v.Rates = appendNew(v.Rates, rate)
	}
	v.Call = cmp.Or(v.Call, above.Call)
	for _, budget := range above.Budgets {
		if !budget.Policy {
			budget.Generation = generation
		}
		v.Budgets = appendNew(v.Budgets, budget)
	}
	for _, key := range above.Supersedes {
		if !key.Policy {
			key.Generation = generation
		}
		v.Supersedes = appendNew(v.Supersedes, key)
	}
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
