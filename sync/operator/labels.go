package operator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
)

// Desired is the node as its signatures describe it.
func (n Node) Desired() desired.Node { return desired.Node{Enrolment: n.Keys, Invite: n.Invite} }

// Labels returns those that the admin has given a node, whatever it and the hub say.
func (d *Desired) Labels(n Node) map[string]string { return d.Set.Labels(n.Desired()) }

// SetLabels replaces a node's. Publish has to follow.
func (d *Desired) SetLabels(n Node, labels map[string]string) error {
	if err := desired.CheckLabels(labels); err != nil {
		return err
	}
	if err := desired.Conflict(d.Set.Deployments(), labels); err != nil {
		return fmt.Errorf("with the labels %s, %w on %s", desired.FormatLabels(labels), err, n.Name)
	}
	return d.setLabels(n, labels)
}

func (d *Desired) setLabels(n Node, labels map[string]string) error {
	serial := desired.NextSerial(time.Now(), d.Set.LastLabelled(n.Name, d.c.Trust.Admins), n.Invite.Issued)
	return d.sign(desired.Statement{Serial: serial, Labels: &desired.Labels{Node: n.Name, Origin: n.Keys.Origin(), Values: labels}})
}

// CheckClaimed is for secrets that are sent to the nodes with some labels, each KEY=VALUE. Once the admin gives out a key,
// a node cannot get them by claiming it.
func (d *Desired) CheckClaimed(chosen []Node, labels []string) error {
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		if !slices.ContainsFunc(d.Nodes, func(n Node) bool { return d.Labels(n)[key] != "" }) {
			continue
		}
		for _, n := range chosen {
			if d.Labels(n)[key] != value {
				return fmt.Errorf("%s only claims %s, so it gets no secrets by that (run hutch fleet label %[1]s %[2]s, or use --node)", n.Name, label)
			}
		}
	}
	return nil
}

// addDesired gives an invite what it takes from the admin's deployments.
func (id *Identity) addDesired(invite *message.Invite) error {
	set, _, err := id.loadDesired()
	if err := cmp.Or(desired.CheckLabels(invite.Labels), err); err != nil {
		return err
	}
	if err := desired.Conflict(set.Deployments(), invite.Labels); err != nil {
		return fmt.Errorf("with these labels, %w", err)
	}
	invite.Issued = max(invite.Issued, set.LastLabelled(invite.Name, id.Trust.Admins)+1)
	invite.Deployed = set.Floors(id.Trust.Admins)
	return nil
}
