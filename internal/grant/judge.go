package grant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/protocol"
)

// InspectLimit is how much of a body is judged.
const InspectLimit = 1 << 20

// Class is what becomes of a request.
type Class string

const (
	Deny  Class = "deny"
	Read  Class = "read"
	Write Class = "write"
)

// Verdict is a class with the reason for it, and what the gate needs to act on it.
type Verdict struct {
	Class  Class
	Rule   string // the deciding line; empty if none matched
	Reason string

	ByPolicy  bool  // the ceiling refused
	Malformed bool  // the request cannot be judged: 400, not 403
	Suggest   *Rule // the line to add, to the policy if ByPolicy; nil if no line would help
	// OrRead is the line to add in place of Suggest, if the POST that this makes a write changes nothing.
	OrRead *Rule

	Secret, API string
	Approvers   int     // of a write
	Bounds      *Bounds // within which a write needs no approvers; see Waivers.Apply
	DryRun      *DryRun
	Opaque      bool // approval covers a connection, unseen
	Rates       []Rate
	Budgets     []Budget
	Call        *protocol.ModelCall // set if it asks a provider's model

	Expire     time.Duration // of a write; 0 if no line sets it
	Supersedes []Supersede
}

// Side says whether a line is the policy's, the task's or an ancestor's.
type Side struct {
	Policy     bool // the policy's, not a task's
	Generation int  // 0 for the task itself, 1 for its parent, and so on
}

// Rate is a limit that the request counts against.
type Rate struct {
	Key   string // names the line, within its side
	Count int
	Per   time.Duration
	Side
}

const (
	taskSide   = "the task's grants"
	policySide = "the node's policy"
	norPolicy  = "; nor does " + policySide + " allow it"
)

// OfPolicyAlone rewords a verdict for which the policy also stood in for the task.
func (v Verdict) OfPolicyAlone() Verdict {
	v.Reason = strings.NewReplacer(norPolicy, "", taskSide, policySide).Replace(v.Reason)
	return v
}

// judge is Judge for one task's grants.
func judge(task, policy *Set, s *subject) Verdict {
	own, ceiling := task.scope(s).find(), finding{class: Read}
	if policy != nil {
		ceiling = policy.scope(s).find()
	}
	secrets := own.secrets()
	v := Verdict{Class: own.class, API: own.api, Opaque: own.opaque || ceiling.opaque}
	if len(secrets) > 0 {
		v.Secret = secrets[0]
	}
	switch {
	case own.class == Deny && own.decider == nil && ceiling.class == Deny && ceiling.decider != nil:
		return refuse(ceiling, policy, s, "", true) // no grant could help
	case own.class == Deny:
		v = refuse(own, task, s, likelySecret(task.scope(s), policy, ceiling), false)
		if ceiling.class == Deny && own.decider == nil {
			v.Reason += norPolicy
		}
		return v
	case ceiling.class == Deny:
		return refuse(ceiling, policy, s, v.Secret, true)
	case len(secrets) > 1 && !own.discovery:
		reason := fmt.Sprintf("%s give it two secrets, %s and %s (narrow one of the lines)", taskSide, secrets[0], secrets[1])
		return Verdict{Class: Deny, Rule: own.decider.rule.String(), Reason: reason}
	case policy != nil && v.Secret != "" && !slices.Contains(ceiling.secrets(), v.Secret):
		return refuse(finding{reason: "no line gives it the secret " + v.Secret}, policy, s, v.Secret, true)
	}
	v.combine(own, ceiling, policy != nil)
	return v
}

// combine completes the verdict on a request that both sides allow.
func (v *Verdict) combine(own, ceiling finding, hasPolicy bool) {
	decider, side := own.decider, taskSide
	if ceiling.class == Write && (own.class == Read || ceiling.approvers(1) > max(own.approvers(0), 1)) {
		v.Class, decider, side = Write, ceiling.decider, policySide
	}
	v.Rule, v.Reason = decider.rule.String(), fmt.Sprintf("a %s under %s", v.Class, side)
	// A Kubernetes preview is sent before approval, and any action of AWS can be a GET. So a policy must itself name those APIs.
	if ceiling.api != "" || hasPolicy && claimsOrigin(v.API) {
		v.API = ceiling.api
	}
	if v.Class == Write {
		v.Approvers = max(own.approvers(0), ceiling.approvers(1))
		if !ceiling.grantsWrite() { // only a line of the policy that grants this very write can waive approval
			v.Approvers = max(v.Approvers, 1)
		}
		if !v.Opaque {
			v.DryRun = ceiling.dryRun()
		}
		v.addExpiry(own, Side{})
		v.addExpiry(ceiling, Side{Policy: true})
	}
	for i, rate := range slices.Concat(own.rates, ceiling.rates) {
		rate.Policy = i >= len(own.rates)
		v.Rates = appendNew(v.Rates, rate)
	}
	for i, budget := range slices.Concat(own.budgets, ceiling.budgets) {
		budget.Policy = i >= len(own.budgets)
		v.Budgets = appendNew(v.Budgets, budget)
	}
	v.Call = cmp.Or(own.call, ceiling.call)
}

func refuse(f finding, set *Set, s *subject, secret string, byPolicy bool) Verdict {
	v := Verdict{Class: Deny, Malformed: f.malformed, ByPolicy: byPolicy}
	side := taskSide
	if byPolicy {
		side = policySide
	}
	if f.decider == nil {
		v.Reason = "not allowed by " + side
		v.Suggest, v.OrRead = suggest(set.scope(s), secret)
	} else {
		v.Reason, v.Rule = "denied by a line of "+side, f.decider.rule.String()
	}
	if f.malformed {
		v.Reason = f.reason
	} else if f.reason != "" {
		v.Reason += ": " + f.reason
	}
	return v
}

// NeedsBody reports whether Judge must see the start of r's body.
func NeedsBody(task, policy *Set, r *Request, ancestors ...*Set) bool {
	var s *subject
	return r.IsHTTP() && slices.ContainsFunc(append([]*Set{task, policy}, ancestors...), func(set *Set) bool {
		if set == nil || !set.hasAPI && !r.mayBeForm() { // most requests stop here, and so are searched for only once, by Judge
			return false
		}
		if s == nil {
			s = newSubject(r)
		}
		return set.scope(s).needsBody()
	})
}

func (c scope) needsBody() bool {
	if len(c.spending) > 0 || c.originAPI != "" && protocol.NeedsBody(c.originAPI, c.forProtocol()) {
		return true
	}
	return slices.ContainsFunc(c.near, func(l *line) bool {
		if api := c.apiOf(l); api != "" && protocol.NeedsBody(api, c.forProtocol()) {
			return true
		}
		// A form matters where it could turn a read into a write, or reach a denied method.
		return c.mayBeForm() && (l.kind == kindRead && slices.Contains(l.methods, "POST") || l.kind == kindDeny && l.methods != nil)
	})
}
