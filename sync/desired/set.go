package desired

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hutch/hutch/sync/message"
)

// Set has the statements that still count, by their Group and then oldest first. Its slices are never changed in place.
type Set map[string][]Statement

const (
	deploymentGroup = "deployment "
	nodeGroup       = "node "
)

func bySerial(a, b Statement) int { return cmp.Compare(a.Serial, b.Serial) }

// Encode returns a group for the caller's own storage.
func (s Set) Encode(group string) []byte {
	encoded, _ := json.Marshal(Signed(s[group]))
	return encoded
}

// Load adds what Encode returned. It leaves out the statements of another fleet.
func (s Set) Load(encoded []byte, founder message.Key) error {
	var stored []string
	err := json.Unmarshal(encoded, &stored)
	for _, signed := range stored {
		if st, err := Read(signed, founder); err == nil {
			s[st.Group()] = append(s[st.Group()], st)
		}
	}
	return err
}

// Signed returns statements as they are sent.
func Signed(statements []Statement) []string {
	signed := []string{}
	for _, st := range statements {
		signed = append(signed, st.Signed)
	}
	return signed
}

// All returns every statement. Labels and secrets come before the deployments that need them.
func (s Set) All() (all []Statement) {
	for _, group := range slices.Backward(slices.Sorted(maps.Keys(s))) {
		all = append(all, s[group]...)
	}
	return all
}

// Take keeps a statement by the present admin, or returns message.Replayed if it is no news.
// What was signed before a use of the recovery key may be a thief's, so it yields to any serial.
func (s Set) Take(st Statement, admins message.Admins) error {
	if !st.By.Admin.Equal(admins.Admin) {
		return message.Replayed
	}
	var kept []Statement
	for _, held := range s[st.Group()] {
		same := held.subject() == st.subject()
		signedAnew := held.Serial == st.Serial && !held.By.Admin.Equal(st.By.Admin)
		switch {
		case !admins.Continues(held.By) && (same || st.Deployment != nil):
		case !same:
			kept = append(kept, held)
		case held.Serial >= st.Serial && !signedAnew:
			return message.Replayed
		}
	}
	kept = append(kept, st)
	slices.SortStableFunc(kept, bySerial)
	if kept = s.prune(kept, admins); !slices.ContainsFunc(kept, func(held Statement) bool { return held.ID == st.ID }) {
		return message.Replayed
	}
	s[st.Group()] = kept
	return nil
}

// prune drops what nothing leads to any more from a group.
func (s Set) prune(group []Statement, admins message.Admins) (kept []Statement) {
	const mostInvites = 8
	latest, invites := group[len(group)-1], 0
	for _, st := range slices.Backward(group) {
		keep := true
		switch {
		case st.Deployment != nil:
			keep = st.Serial == latest.Serial || st.Serial == latest.Deployment.Previous
		case st.Secrets != nil:
			if d, known := s.Latest(st.Secrets.Deployment); known && admins.Continues(d.By) {
				keep = st.Secrets.For >= d.Serial || st.Secrets.For == d.Deployment.Previous
			}
		case st.Labels.Invited:
			invites++
			keep = invites <= mostInvites
		}
		if keep {
			kept = append(kept, st)
		}
	}
	slices.Reverse(kept)
	return kept
}

// Names returns those of the deployments, sorted, with the removed ones.
func (s Set) Names() (names []string) {
	for group := range s {
		if name, is := strings.CutPrefix(group, deploymentGroup); is {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Latest returns a deployment's newest version.
func (s Set) Latest(name string) (Statement, bool) {
	versions := s[deploymentGroup+name]
	if len(versions) == 0 {
		return Statement{}, false
	}
	return versions[len(versions)-1], true
}

// Previous returns the version that the newest names as its Previous.
func (s Set) Previous(name string) (Statement, bool) {
	if versions := s[deploymentGroup+name]; len(versions) > 1 {
		return versions[0], true
	}
	return Statement{}, false
}

// SecretsOf returns those of a version for a node's name, to whichever key they are encrypted.
func (s Set) SecretsOf(version Statement, node string) (Statement, bool) {
	for _, st := range s[nodeGroup+node] {
		if st.Secrets != nil && st.Secrets.Deployment == version.Deployment.Name && st.Secrets.For == version.Serial {
			return st, true
		}
	}
	return Statement{}, false
}

// LacksSecrets reports whether a version has secrets, and none are encrypted to a node's present key.
func (s Set) LacksSecrets(version Statement, n Node) bool {
	st, found := s.SecretsOf(version, n.Name)
	return version.Deployment.Secrets != "" && (!found || st.Secrets.Age != n.Age)
}

// For returns what a node needs for some versions, in the order to send it. Labels come last, or they could wake an older version.
func (s Set) For(n Node, versions []Statement) (needed []Statement) {
	for _, version := range versions {
		if st, found := s.SecretsOf(version, n.Name); found {
			needed = append(needed, st)
		}
	}
	return slices.Concat(needed, versions, s.labelStatements(n))
}

// Deployments returns the newest version of each.
func (s Set) Deployments() (all []*Deployment) {
	for _, name := range s.Names() {
		latest, _ := s.Latest(name)
		all = append(all, latest.Deployment)
	}
	return all
}

// Floors has the oldest serial of each deployment that a board which joins from now on may be given.
func (s Set) Floors(admins message.Admins) map[string]int64 {
	floors := map[string]int64{}
	for _, name := range s.Names() {
		switch latest, _ := s.Latest(name); {
		case !admins.Continues(latest.By):
		case latest.Deployment.Rollout != nil:
			floors[name] = latest.Deployment.Previous
		default:
			floors[name] = latest.Serial
		}
	}
	return floors
}
