package desired

import (
	"encoding/json"
	"slices"

	"github.com/hutch/hutch/sync/message"
)

// Target is what one deployment asks of one node.
type Target struct {
	Name    string
	Serial  int64
	Version int
	// Wanted is false if the deployment is removed, or does not select the node.
	Wanted bool
	// Void is set if the recovery key has since replaced its signer, or it is older than the node's token allows. The node then changes nothing for it.
	Void bool
	// KnowsRestore is set if the admin has signed it after the node's last restore.
	KnowsRestore bool
	Steps        []Step
}

// Step is a part as one node carries it out.
type Step struct {
	Part
	// Key differs whenever the node has to carry it out again.
	Key string `json:"key"`
	// Age is what its secrets are encrypted to.
	Age string `json:"age,omitempty"`
}

// NeedsSecrets reports whether the step has secrets among its claims.
func (s Step) NeedsSecrets() bool {
	return slices.ContainsFunc(s.Claims, func(c Claim) bool { return c.Is(Secret) })
}

// Targets returns what the newest version of each deployment asks of a node.
func (s Set) Targets(n Node, arch string, admins message.Admins) (targets []Target) {
	labels := s.Labels(n)
	for _, name := range s.Names() {
		version, _ := s.Latest(name)
		d := version.Deployment
		t := Target{Name: name, Serial: version.Serial, Version: d.Version, Wanted: d.Selects(labels)}
		t.Void, t.KnowsRestore = !admins.Continues(version.By) || n.Outdates(version, admins), slices.Contains(d.Restored, n.Address())
		if t.Wanted {
			secrets, _ := s.SecretsOf(version, n.Name)
			t.Steps = steps(d.Parts, arch, secrets.Secrets)
		}
		targets = append(targets, t)
	}
	return targets
}

// Outdates reports whether a version was out of date before the node's token was made.
func (n Node) Outdates(version Statement, admins message.Admins) bool {
	return version.Serial < n.Invite.Deployed[version.Deployment.Name] && admins.Continues(n.Invite.By)
}

// steps takes, of the parts with one name, that for the architecture. If none suits, it takes the first, which the node then refuses.
func steps(parts []Part, arch string, secrets *Secrets) (chosen []Step) {
	for _, p := range parts {
		step := Step{Part: p, Key: p.Digest()}
		var order message.Apply
		if step.NeedsSecrets() && secrets != nil && json.Unmarshal(p.Body, &order) == nil {
			order.Secrets = secrets.Sealed
			step.Body, _ = json.Marshal(order)
			step.Key, step.Age = step.Key+secrets.Sum, secrets.Age
		}
		switch at := slices.IndexFunc(chosen, func(other Step) bool { return other.Name == p.Name }); {
		case at < 0:
			chosen = append(chosen, step)
		case p.Arch == arch:
			chosen[at] = step
		}
	}
	return chosen
}
