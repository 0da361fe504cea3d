package node

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
)

// addedGrant holds between two dates, so a clock that is set back ends it too.
type addedGrant struct {
	Grant grant.Rule `json:"grant"`
	From  time.Time  `json:"from"`
	Until time.Time  `json:"until"`
}

func (a addedGrant) holds(now time.Time) bool { return !now.Before(a.From) && now.Before(a.Until) }

// gateTask is the task with its own grants and those in added.
func gateTask(r *record, spec *task.Spec, added []addedGrant) (*gate.Task, error) {
	rules, err := spec.Rules()
	if err != nil {
		return nil, err
	}
	rules = slices.Clone(rules)
	for _, a := range added {
		rules = append(rules, a.Grant)
	}
	ancestors, ancestorIDs, err := r.ancestors()
	if err != nil {
		return nil, err
	}
	grants, err := grant.Compile(rules)
	return &gate.Task{
		ID: r.ID, Name: r.Name, Owner: fmt.Sprint(r.OwnerUID, "/", r.Owner), Trusted: r.Trusted, Lent: r.Lent,
		Grants: grants, Ancestors: ancestors, AncestorIDs: ancestorIDs, Schedule: r.topSchedule(),
		Attempt: r.Attempt, Inherited: r.Inherited, InspectOnly: r.InspectOnly, Restored: r.Restored,
	}, err
}

// proposer keeps the grants that have run out: a write that was proposed under one may still be approved.
func (n *Node) proposer(id string) (*gate.Task, error) {
	j, err := n.job(id)
	if err != nil {
		return nil, err
	}
	spec, err := n.spec(id)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	r, cancelling, shares := j.clone(), j.cancelling, n.sharesOf(&j.record)
	n.mu.Unlock()
	if cancelling {
		return nil, errors.New("its task is being cancelled")
	}
	proposer, err := gateTask(&r, spec, r.Added)
	if err != nil {
		return nil, err
	}
	proposer.Space = shares.disk
	return proposer, nil
}

// Grant widens a live task, within the policy.
func (n *Node) Grant(by Principal, id string, request api.AddedGrant) error {
	cfg, err := n.Config.Current()
	if err != nil {
		return err
	}
	n.control.Lock()
	defer n.control.Unlock()
	j, err := n.job(id)
	if err != nil {
		return err
	}
	r := n.snapshot(j)
	switch {
	case r.State.Ended():
		return conflict("task %s has ended", id)
	case request.For <= 0 || len(request.Grants) == 0:
		return Invalid(errors.New("give a grant, and a time for it to hold"))
	case len(r.Added)+len(request.Grants) > cfg.Limits.Grants:
		return Invalid(fmt.Errorf("more than %d added grants (limits.grants in hutch.yaml)", cfg.Limits.Grants))
	}
	if err := n.checkSecrets(cfg, request.Grants, r.Lent); err != nil {
		return err
	}
	ancestors, ancestorIDs, err := r.ancestors()
	if err != nil {
		return err
	}
	ceiling, now := (&gate.Task{Trusted: r.Trusted}).Ceiling(cfg), time.Now()
	var lines []string
	for _, rule := range request.Grants {
		if err := rule.ValidateForTask(); err != nil {
			return Invalid(err)
		}
		if rule.Source != "" {
			return Invalid(fmt.Errorf("%s: sources are copied when a task starts (put the line in the task's grants)", rule))
		}
		if err := grant.Within(ceiling, rule); err != nil {
			return Invalid(err)
		}
		if at := slices.IndexFunc(ancestors, func(set *grant.Set) bool { return grant.Within(set, rule) != nil }); at >= 0 {
			return Invalid(fmt.Errorf("%q is outside the grants of task %s, which bound those of its children", rule, ancestorIDs[at]))
		}
		r.Added = append(slices.Clip(r.Added), addedGrant{rule, now, now.Add(time.Duration(request.For))})
		lines = append(lines, rule.String())
	}
	entry := audit.Record{Kind: audit.Config, Principal: by.Name, Rule: strings.Join(lines, "; "), Detail: "granted for " + request.For.String()}
	return n.update(j, entry, func(stored *record) { stored.Added = r.Added })
}

// checkSecrets refuses, before a VM starts, a grant whose secret does not exist.
func (n *Node) checkSecrets(cfg *config.Config, rules []grant.Rule, lent []string) error {
	known := slices.Clone(lent)
	for _, s := range n.Secrets.List(cfg) {
		known = append(known, s.Name)
	}
	for _, rule := range rules {
		if rule.Secret == "" || slices.Contains(known, rule.Secret) {
			continue
		}
		remedy := "hutch secret set " + rule.Secret
		if !slices.Contains(grant.SecretHosts(rule.Secret), rule.Host()) { // a preset's secret knows its hosts
			remedy += " --host " + rule.Host()
		}
		if nearest := text.Nearest(rule.Secret, known); nearest != "" {
			remedy = "did you mean " + nearest + "?"
		}
		return Invalid(fmt.Errorf("%s: there is no secret %s (%s)", rule, rule.Secret, remedy))
	}
	return nil
}

// Lend gives a task and its children again the secrets that they were lent before the node restarted.
func (n *Node) Lend(id string, secrets []api.Secret) error {
	j, err := n.job(id)
	if err != nil {
		return err
	}
	below, err := n.descendants(id)
	if err != nil {
		return err
	}
	for _, s := range secrets {
		if err := s.Normalize(); err != nil {
			return Invalid(err)
		}
		if !slices.Contains(n.snapshot(j).Lent, s.Name) {
			return Invalid(fmt.Errorf("task %s was not run with --secret %s@HOST", id, s.Name))
		}
		n.Secrets.Lend(id, s)
		for _, r := range below {
			n.Secrets.Lend(r.ID, s)
		}
	}
	n.Proposals.Retry()
	return nil
}

// lendAgain passes the secrets of a new run to the same owner's tasks that have lost theirs.
func (n *Node) lendAgain(by Principal, secrets []api.Secret) {
	if len(secrets) == 0 {
		return
	}
	for id := range n.inUse() {
		j, err := n.job(id)
		if err != nil || n.snapshot(j).OwnerUID != by.UID {
			continue
		}
		for _, s := range secrets {
			if _, err := n.Secrets.Lent(id, s.Name); err != nil {
				_ = n.Lend(id, []api.Secret{s}) // refused for a task that never had it
			}
		}
	}
}

// inUse is the tasks that are live or have proposals that are not settled, and the whole tree of a live one.
func (n *Node) inUse() map[string]bool {
	ids := map[string]bool{}
	n.mu.Lock()
	for id, j := range n.live {
		for _, above := range j.Ancestors {
			ids[above] = true
		}
		ids[id] = true
	}
	n.mu.Unlock()
	_ = n.DB.View(func(tx *bolt.Tx) error {
		for id := range maps.Clone(ids) {
			for _, below := range idsBelow(tx, id) {
				ids[below] = true
			}
		}
		return nil
	})
	open, _ := n.Proposals.ListOpen() // after a failure to read, the log refuses every commit
	for _, row := range open {
		ids[row.Task] = true
	}
	return ids
}
