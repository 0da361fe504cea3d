package grant

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/yamlfile"
)

// Waivers are a node's lines that can approve a write in advance. Either may be nil.
type Waivers struct {
	Policy *Set
	// Preapproved has lines with approvers: 0 or auto. They allow nothing and refuse nothing.
	Preapproved *Set
}

// CompilePreapproved is Compile for Waivers.Preapproved. It returns nil for no rules. An error is marked with its rule's index.
func CompilePreapproved(rules []Rule) (*Set, error) {
	for i, r := range rules {
		var err error
		switch {
		case r.Write == "" && r.TCP == "" && r.WebSocket == "":
			err = errors.New("preapproved takes only write, tcp and websocket lines (put any other under policy)")
		case r.Auto == nil && !r.WaivesApproval():
			err = errors.New("a line under preapproved needs auto or approvers: 0")
		case r.Secret != "" || r.Rate != "" || r.Expire != 0 || r.Supersede != "" || r.DryRun != nil || r.Tokens != "" || r.Models != nil:
			err = errors.New("a line under preapproved takes no secret, rate, tokens, models, expire, supersede or dry_run " +
				"(put those under policy, or in the task)")
		}
		if err != nil {
			return nil, yamlfile.At(err, i)
		}
	}
	if len(rules) == 0 {
		return nil, nil
	}
	set, err := Compile(rules)
	if err == nil {
		for _, site := range set.byHost {
			for _, l := range site.lines {
				if l.bounds != nil {
					l.bounds.limit.Key = "preapproved " + l.bounds.limit.Key
				}
			}
		}
	}
	return set, err
}

// Bounds are those of all the lines with auto that match one request.
type Bounds struct {
	request *Request
	// groups has the lines by their first key. A write must be inside the bounds of one line of each group.
	groups   [][]*line
	obstacle error // why they approve no body
}

// Pass is what approves a write that is inside its bounds, if each of the limits has room.
type Pass struct {
	Line   string
	Limits []Limit
}

// Apply adds to Judge's verdict on r what the node approves in advance: it waives the approvers, or sets the Bounds.
// The tasks are the one that makes the request, and its ancestors.
func (w Waivers) Apply(v Verdict, r *Request, tasks ...*Set) Verdict {
	if v.Class != Write || w.Preapproved == nil && (w.Policy == nil || !w.Policy.hasAuto) {
		return v
	}
	s := newSubject(r)
	policy, extra := s.findIn(w.Policy), s.findIn(w.Preapproved)
	obstacle := askedFor(s, tasks)
	var bounded []*line
	for _, l := range slices.Concat(policy.writeLines, extra.writeLines) {
		switch {
		case l.bounds != nil:
			bounded = append(bounded, l)
			if !slices.Contains(policy.allowing, l) && !slices.Contains(extra.allowing, l) {
				obstacle = fmt.Errorf("it matches %q only as some servers read it", clip(l.rule.String()))
			}
		case l.rule.Approvers == nil && extra.grantsWrite(): // preapproved overrides a default, and no count that is written out
		case l.approvers(1) > 0:
			obstacle = fmt.Errorf("the policy's line %q matches too, and has no auto", clip(l.rule.String()))
		}
	}
	if len(bounded) == 0 {
		if obstacle == nil && extra.grantsWrite() {
			v.Approvers, v.Rule, v.Reason = 0, extra.decider.rule.String(), "a write that the node has preapproved"
		}
		return v
	}
	if v.Opaque || extra.opaque {
		obstacle = errors.New("a connection cannot be inspected")
	}
	v.Approvers = max(v.Approvers, extra.approvers(1), 1)
	v.Bounds = &Bounds{request: r, groups: groupByTarget(bounded), obstacle: obstacle}
	return v
}

// findIn is empty for a nil set.
func (s *subject) findIn(set *Set) finding {
	if set == nil {
		return finding{}
	}
	return set.scope(s).find()
}

// askedFor returns an error if a task's own line asks for approvers, which no line of the node's lowers.
func askedFor(s *subject, tasks []*Set) error {
	for _, task := range tasks {
		if s.findIn(task).approvers(0) > 0 {
			return errors.New("a grant of the task asks for approvers")
		}
	}
	return nil
}

func groupByTarget(lines []*line) (groups [][]*line) {
	for _, l := range lines {
		at := slices.IndexFunc(groups, func(group []*line) bool { return group[0].set == l.set && group[0].rule.String() == l.rule.String() })
		if at < 0 {
			at, groups = len(groups), append(groups, nil)
		}
		groups[at] = append(groups[at], l)
	}
	return groups
}

// Check returns the Pass of a write with this body, or says which bound it misses. A body of more than AutoBodyLimit may be cut after that.
func (b *Bounds) Check(body []byte) (Pass, error) {
	if b.obstacle != nil {
		return Pass{}, b.obstacle
	}
	pass := Pass{Line: b.groups[0][0].rule.String()}
	for _, group := range b.groups {
		l, err := firstInside(group, b.request, body)
		if err != nil {
			return Pass{}, fmt.Errorf("%w (%s)", err, clip(group[0].rule.String()))
		}
		if l.bounds.limit.Count > 0 {
			pass.Limits = append(pass.Limits, l.bounds.limit)
		}
	}
	return pass, nil
}

// CheckURL says what keeps a write outside the bounds whatever its headers and body are.
func (b *Bounds) CheckURL() error {
	query := splitQuery(b.request.Query, "")
	for _, group := range b.groups {
		if err := group[0].query.namesAll(query); err != nil && b.obstacle == nil {
			return fmt.Errorf("%w (%s)", err, clip(group[0].rule.String()))
		}
	}
	return b.obstacle
}

// firstInside returns the first line whose bounds hold, or else what the first few say.
func firstInside(lines []*line, r *Request, body []byte) (_ *line, missed error) {
	const maxShown = 3
	for i, l := range lines {
		switch err := l.missesBounds(r, body); {
		case err == nil:
			return l, nil
		case missed == nil:
			missed = err
		case i < maxShown && missed.Error() != err.Error():
			missed = fmt.Errorf("%w, and %w", missed, err)
		}
	}
	return nil, missed
}
