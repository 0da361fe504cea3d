package queue

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/agent/internal/errkind"
	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

// Proposer returns the task that a proposal is judged for when it is sent. It keeps the grants that have
// run out, since a write that was proposed under one may still be approved.
func (q *Queue) Proposer(id string) (*gate.Task, error) {
	h, err := q.Tasks.Get(id)
	if err != nil {
		return nil, err
	}
	spec, err := h.Spec()
	if err != nil {
		return nil, err
	}
	r := h.Snapshot()
	if r.Cancelling {
		return nil, errors.New("its task is being cancelled")
	}
	proposer, err := r.GateTask(spec, r.Added)
	if err != nil {
		return nil, err
	}
	proposer.Space = q.Budget.SharesOf(r).Disk
	return proposer, nil
}

// Grant widens a live task, within the policy.
func (q *Queue) Grant(by taskstore.Principal, id string, request api.AddedGrant) error {
	cfg, err := q.Config.Current()
	if err != nil {
		return err
	}
	defer q.Tasks.Exclusive()()
	h, err := q.Tasks.Get(id)
	if err != nil {
		return err
	}
	r := h.Snapshot()
	switch {
	case r.State.Ended():
		return errkind.Conflict("task %s has ended", id)
	case request.For <= 0 || len(request.Grants) == 0:
		return errkind.Invalid(errors.New("give a grant, and a time for it to hold"))
	case len(r.Added)+len(request.Grants) > cfg.Limits.Grants:
		return errkind.Invalid(fmt.Errorf("more than %d added grants (limits.grants in hutch.yaml)", cfg.Limits.Grants))
	}
	if err := q.checkSecrets(cfg, request.Grants, r.Lent); err != nil {
		return err
	}
	ancestors, ancestorIDs, err := r.AncestorGrants()
	if err != nil {
		return err
	}
	ceiling, now := (&gate.Task{Trusted: r.Trusted}).Ceiling(cfg), time.Now()
	var lines []string
	for _, rule := range request.Grants {
		if err := rule.ValidateForTask(); err != nil {
			return errkind.Invalid(err)
		}
		if rule.Source != "" {
			return errkind.Invalid(fmt.Errorf("%s: sources are copied when a task starts (put the line in the task's grants)", rule))
		}
		if err := grant.Within(ceiling, rule); err != nil {
			return errkind.Invalid(err)
		}
		if at := slices.IndexFunc(ancestors, func(set *grant.Set) bool { return grant.Within(set, rule) != nil }); at >= 0 {
			return errkind.Invalid(fmt.Errorf("%q is outside the grants of task %s, which bound those of its children", rule, ancestorIDs[at]))
		}
		r.Added = append(slices.Clip(r.Added), taskstore.AddedGrant{Grant: rule, From: now, Until: now.Add(time.Duration(request.For))})
		lines = append(lines, rule.String())
	}
	entry := audit.Record{Kind: audit.Config, Principal: by.Name, Rule: strings.Join(lines, "; "), Detail: "granted for " + request.For.String()}
	return h.Update(entry, func(stored *taskstore.Record) { stored.Added = r.Added })
}

// checkSecrets refuses, before a VM starts, a grant whose secret does not exist.
func (q *Queue) checkSecrets(cfg *config.Config, rules []grant.Rule, lent []string) error {
	known := slices.Clone(lent)
	for _, s := range q.Secrets.List(cfg) {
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
		return errkind.Invalid(fmt.Errorf("%s: there is no secret %s (%s)", rule, rule.Secret, remedy))
	}
	return nil
}

// Lend gives a task and its children again the secrets that they were lent before the node restarted.
func (q *Queue) Lend(id string, secrets []api.Secret) error {
	h, err := q.Tasks.Get(id)
	if err != nil {
		return err
	}
	below, err := q.Tasks.Below(id)
	if err != nil {
		return err
	}
	for _, s := range secrets {
		if err := s.Normalize(); err != nil {
			return errkind.Invalid(err)
		}
		if !slices.Contains(h.Snapshot().Lent, s.Name) {
			return errkind.Invalid(fmt.Errorf("task %s was not run with --secret %s@HOST", id, s.Name))
		}
		q.Secrets.Lend(id, s)
		for _, r := range below {
			q.Secrets.Lend(r.ID, s)
		}
	}
	q.Proposals.Retry()
	return nil
}

// lendAgain passes the secrets of a new run to the same owner's tasks that have lost theirs.
func (q *Queue) lendAgain(by taskstore.Principal, secrets []api.Secret) {
	if len(secrets) == 0 {
		return
	}
	for id := range q.Tasks.InUse() {
		h, err := q.Tasks.Get(id)
		if err != nil || h.Snapshot().OwnerUID != by.UID {
			continue
		}
		for _, s := range secrets {
			if _, err := q.Secrets.Lent(id, s.Name); err != nil {
				_ = q.Lend(id, []api.Secret{s}) // refused for a task that never had it
			}
		}
	}
}
