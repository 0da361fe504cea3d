package node

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// childKeys are all that a guest may say of a child. Any other key reaches beyond one run.
var childKeys = strings.Fields("name image cpus memory disk timeout priority energy env inputs use grants steps checkpoints user entrypoint")

// childSpec completes what a guest asked for from its own spec, and keeps it within that.
func childSpec(parentID string, parent *task.Spec, asked api.Child, left api.Allowance) (spec task.Spec, err error) {
	spec = asked.Spec
	for field, value := range reflect.ValueOf(spec).Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !value.IsZero() && !slices.Contains(childKeys, key) {
			return spec, fmt.Errorf("a child task takes no %s (remove it)", key)
		}
	}
	if err := spec.Validate(); err != nil {
		return spec, err
	}
	// Under its parent's, so that no guest can take over a name that people use.
	const maxPart = 60
	spec.Name = text.Clip(cmp.Or(parent.Name, parentID), maxPart) + "." + text.Clip(cmp.Or(spec.Name, "child"), maxPart)
	// With the parent's size it needs no boot.
	spec.Image, spec.CPUs = cmp.Or(spec.Image, parent.Image), cmp.Or(spec.CPUs, parent.CPUs)
	spec.Memory, spec.Disk = cmp.Or(spec.Memory, parent.Memory), cmp.Or(spec.Disk, parent.Disk)
	spec.Timeout = min(cmp.Or(spec.Timeout, parent.Timeout), parent.Timeout)
	if rank := []string{"low", "normal", "high"}; spec.Priority == "" || slices.Index(rank, strings.ToLower(spec.Priority)) > slices.Index(rank, parent.Priority) {
		spec.Priority = parent.Priority
	}
	if left.Joules != nil {
		spec.Energy = min(cmp.Or(spec.Energy, units.Energy(*left.Joules)), units.Energy(*left.Joules))
	}
	own, err := parent.Rules()
	if err != nil {
		return spec, err
	}
	spec.Grants = slices.Clone(spec.Grants)
	for _, name := range asked.Secrets {
		if !addSecret(spec.Grants, own, name) {
			return spec, fmt.Errorf("secret %s: none of the child's grants is for a host where this task has it", text.Clip(name, 128))
		}
	}
	if asked.Inherit {
		for _, rule := range own {
			if rule.WaivesApproval() { // a stored parent may have this, to no effect, and a new task may not
				rule.Approvers = nil
			}
			spec.Grants = append(spec.Grants, rule)
		}
	}
	return spec, nil
}

// addSecret puts a secret on the child's lines for the hosts where its parent has it.
func addSecret(child, parent []grant.Rule, name string) (used bool) {
	for i := range child {
		line := &child[i]
		if line.Allows() && line.TCP == "" && cmp.Or(line.Secret, name) == name &&
			slices.ContainsFunc(parent, func(own grant.Rule) bool { return own.Secret == name && own.Host() == line.Host() }) {
			line.Secret, used = name, true
		}
	}
	return used
}

// allowance is what a task and all above it have left.
func (n *Node) allowance(cfg *config.Config, r *record) (left api.Allowance, err error) {
	left.Depth = max(cfg.Limits.Depth-len(r.Bounds), 0)
	for _, id := range slices.Concat([]string{r.ID}, r.Ancestors) {
		j, err := n.job(id)
		if err != nil {
			return left, err
		}
		holder := n.snapshot(j)
		joules := max(float64(holder.EnergyCap)-holder.joules()-holder.JoulesBelow, 0)
		if holder.EnergyCap > 0 && (left.Joules == nil || joules < *left.Joules) {
			left.Joules = &joules
		}
	}
	err = n.DB.View(func(tx *bolt.Tx) (err error) {
		left.Children, err = childrenLeft(tx, cfg, r)
		return err
	})
	return left, err
}

// childrenLeft counts against the top of the tree, which has used at least as many as any task in it.
func childrenLeft(tx *bolt.Tx, cfg *config.Config, r *record) (int, error) {
	top := r
	if len(r.Ancestors) > 0 {
		top = &record{}
		if err := store.Tasks.Get(tx, r.Ancestors[len(r.Ancestors)-1], top); err != nil {
			return 0, err
		}
	}
	below, err := descendants(tx, top)
	return max(cfg.Limits.Children-len(below), 0), err
}

var errSpent = errors.New("the allowance is spent")

func checkAllowance(cfg *config.Config, left api.Allowance) error {
	switch {
	case left.Depth == 0:
		return fmt.Errorf("%w: children go %d deep at most (limits.depth in hutch.yaml)", errSpent, cfg.Limits.Depth)
	case left.Children == 0:
		return fmt.Errorf("%w: this tree of tasks has started %d children (limits.children in hutch.yaml)", errSpent, cfg.Limits.Children)
	case left.Joules != nil && *left.Joules <= 0:
		return fmt.Errorf("%w: no energy is left (raise energy:)", errSpent)
	}
	return nil
}
