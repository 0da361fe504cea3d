package self

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/gate"
	"github.com/hutch/hutch/agent/internal/runner"
	"github.com/hutch/hutch/agent/internal/taskstore"
	"github.com/hutch/hutch/internal/api"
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
	rank := []string{"low", "normal", "high"}
	if spec.Priority == "" || slices.Index(rank, strings.ToLower(spec.Priority)) > slices.Index(rank, parent.Priority) {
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

// allowChildImage refuses an image that the task may not give a child, in the same words whether or not the node has it.
// If the image is allowed only as the parent's own, pin identifies its content, since its name can be given to another.
func (c *call) allowChildImage(parent *taskstore.Record, child task.Spec) (pin string, err error) {
	child.SetDefaults()
	name := child.Image
	found, missing := c.Runner.Image(name)
	refusal := c.guest.Host().Task().CheckNamed(c.cfg, grant.Rule{Image: name})
	own := runner.ImagePin(parent.ImageDigest, parent.ImageConfig)
	switch {
	case refusal == nil && missing != nil: // the store's own error would list the node's images
		return "", fmt.Errorf("image %s: %w, or not usable on this node (see hutch image ls)", name, store.ErrNotFound)
	case refusal == nil, missing == nil && found.BuiltIn:
		return "", nil
	case missing == nil && name == parent.Image && runner.ImagePin(found.Digest, found.Config) == own:
		return own, nil
	}
	if denied, ok := errors.AsType[*gate.NotGranted](refusal); ok && denied.Hint != nil {
		c.guest.Host().Refused(*denied.Hint)
	}
	if name == parent.Image {
		return "", fmt.Errorf("%w, and %s has changed since this task started: %w", runner.ErrImageRefused, name, refusal)
	}
	return "", fmt.Errorf("%w: image %s: %w", runner.ErrImageRefused, text.Clip(name, 256), refusal)
}
