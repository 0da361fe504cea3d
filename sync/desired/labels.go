package desired

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
)

// Labels are those that the admin has given a node.
type Labels struct {
	Node   string            `json:"node"`
	Origin string            `json:"origin"` // of the enrolment that had the name then
	Values map[string]string `json:"values"`
	// Invited marks the labels of a token. They add to the earlier ones, while any others replace those.
	Invited bool `json:"-"`
}

// Node is a member, as its signatures describe it.
type Node struct {
	message.Enrolment
	Invite message.Invite
}

// labelStatements returns those that count for a node, oldest first. A board gets the labels of its name's earlier
// boards only from a token for that one name: with a token for many, it would have chosen the name itself.
func (s Set) labelStatements(n Node) (found []Statement) {
	for _, st := range s[nodeGroup+n.Name] {
		if st.Labels != nil && (n.Invite.Count == 0 || st.Labels.Origin == n.Origin()) {
			found = append(found, st)
		}
	}
	return found
}

// LabelSources returns what a node's labels rest on, oldest first: the latest that the admin has set, and the tokens since.
func (s Set) LabelSources(n Node) []Statement {
	all := append(s.labelStatements(n), Statement{Serial: n.Invite.Issued, By: n.Invite.By, Labels: &Labels{Values: n.Invite.Labels, Invited: true}})
	slices.SortStableFunc(all, bySerial)
	return all[max(slices.IndexFunc(all, func(st Statement) bool { return !st.Labels.Invited }), 0):]
}

// Labels returns a node's.
func (s Set) Labels(n Node) map[string]string {
	labels := map[string]string{}
	for _, st := range s.LabelSources(n) {
		maps.Copy(labels, st.Labels.Values)
	}
	return labels
}

// LastLabelled returns the serial that the next labels of a name have to exceed.
func (s Set) LastLabelled(name string, admins message.Admins) (serial int64) {
	for _, st := range s[nodeGroup+name] {
		if st.Labels != nil && admins.Continues(st.By) {
			serial = st.Serial
		}
	}
	return serial
}

// Matches reports whether labels include all that are wanted.
func Matches(wanted, labels map[string]string) bool {
	for key, value := range wanted {
		if found, has := labels[key]; !has || found != value {
			return false
		}
	}
	return true
}

var labelKey = regexp.MustCompile(`^\w([\w./-]{0,61}\w)?$`)

// CheckLabels refuses those that the admin cannot give.
func CheckLabels(labels map[string]string) error {
	const mostLabels, longestValue = 32, 128
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch value := labels[key]; {
		case !labelKey.MatchString(key):
			return fmt.Errorf("%.64q cannot be a label's key (use up to 63 letters, digits, _, ., / and -)", key)
		case value == "" || len(value) > longestValue || text.Line(value) != value || strings.TrimSpace(value) != value:
			return fmt.Errorf("the label %s needs a value on one line, of at most %d bytes, with no space around it", key, longestValue)
		}
	}
	if len(labels) > mostLabels {
		return fmt.Errorf("there can be %d labels at most", mostLabels)
	}
	return nil
}

// FormatLabels writes them as "KEY=VALUE,KEY=VALUE".
func FormatLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}
