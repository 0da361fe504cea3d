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

func (d *Desired) tokenIsOpen(n Node) bool {
	return d.c.Trust.IsAdmin(n.Invite.By) && !d.c.Trust.Roster().Withdraws(n.Invite)
}

// vouchesFor reports whether a node may be given secrets by its labels. A hub could make a node up from a token that has
// been withdrawn, and a thief of the admin's key could give it labels. So those count only once the admin has labelled the node.
func (d *Desired) vouchesFor(n Node) bool {
	admins, sources := d.c.Trust.Admins, d.Set.LabelSources(n.Desired())
	if slices.ContainsFunc(sources, func(st desired.Statement) bool { return !admins.Continues(st.By) }) {
		return false
	}
	labelled := !sources[0].Labels.Invited && sources[0].Labels.Origin == n.Keys.Origin()
	return labelled || admins.Continues(n.Invite.By) && slices.Contains(d.stored.Seen, n.Keys.Origin())
}

// Withheld is an error that names the nodes with some labels which get no secrets by them, or nil.
func (d *Desired) Withheld(labels map[string]string) error {
	const most = 10
	var names []string
	for _, n := range d.Matching(labels) {
		if !d.vouchesFor(n) {
			names = append(names, n.Name)
		}
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("no secrets go to %s, whose tokens or labels may be a thief's: "+
		"a token was withdrawn before you saw its node, or the recovery key was used "+
		"(give each that is yours a label, with hutch fleet label)", strings.Join(names, ", "))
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
