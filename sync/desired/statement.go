// Package desired has what the admin says that nodes are to be: deployments, labels and sealed secrets.
// Each is a signed statement, which the admin, the hub and the nodes keep and judge by the same rules. It does no I/O.
package desired

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hutch/hutch/sync/message"
)

// Statement is one thing that the admin has signed. It has exactly one of Deployment, Labels and Secrets.
type Statement struct {
	// Serial is about when it was signed, in Unix milliseconds. Of two on one subject, the higher wins.
	Serial int64    `json:"serial"`
	Admins []string `json:"admins,omitempty"` // the handovers that lead to the signer

	Deployment *Deployment `json:"deployment,omitempty"`
	Labels     *Labels     `json:"labels,omitempty"`
	Secrets    *Secrets    `json:"secrets,omitempty"`

	Signed string         `json:"-"`
	ID     string         `json:"-"` // a short digest of Signed, by which a node says what it has
	By     message.Admins `json:"-"`
}

// Secrets are the values of one version of a deployment, for one node.
type Secrets struct {
	Deployment string `json:"deployment"`
	For        int64  `json:"for"` // the serial of that version
	Node       string `json:"node"`
	Age        string `json:"age"`    // the key that they are encrypted to
	Sealed     []byte `json:"sealed"` // as in message.Apply
	// Sum changes with the values. It is keyed, so it tells the hub nothing else.
	Sum string `json:"sum"`
}

// Sign returns the statement as the admin has signed it.
func Sign(s Statement, admin message.Signer, by message.Admins) (Statement, error) {
	s.Admins = by.Signed
	signed, err := admin.Sign(message.Message{Fleet: by.Fleet(), To: message.Anyone, Kind: message.KindDesired}, s, nil)
	if err != nil {
		return s, err
	}
	return Read(string(signed), by.Founder)
}

// Read verifies a statement by any admin that the fleet has had. A node's enrolment counts as a statement of its invite's labels.
func Read(signed string, founder message.Key) (s Statement, err error) {
	switch {
	case len(signed) > message.MaxEncryptable:
		return s, message.Oversized
	case message.KindOf([]byte(signed)) == message.KindEnrol:
		s, err = readEnrolment(signed, founder)
	default:
		var by message.Admins
		s, _, by, err = message.ReadByAdmin[Statement]([]byte(signed), founder, message.Anyone, message.KindDesired)
		s.By = by
	}
	if err == nil && s.subject() == "" {
		err = message.Malformed // perhaps of a later hutch
	}
	s.Signed, s.ID = signed, message.BlobOf([]byte(signed)).SHA256[:10]
	return s, err
}

func readEnrolment(signed string, founder message.Key) (Statement, error) {
	e, invite, _, err := message.ReadEnrolment([]byte(signed), founder)
	if err != nil || len(invite.Labels) == 0 {
		return Statement{}, err
	}
	return Statement{Serial: invite.Issued, By: invite.By, Labels: &Labels{Node: e.Name, Origin: e.Origin(), Values: invite.Labels, Invited: true}}, nil
}

// Group is the deployment or the node that the statement is about.
func (s Statement) Group() string {
	switch {
	case s.Deployment != nil:
		return deploymentGroup + s.Deployment.Name
	case s.Labels != nil:
		return nodeGroup + s.Labels.Node
	}
	return nodeGroup + s.Secrets.Node
}

// subject is the same for two statements of a group if one replaces the other.
func (s Statement) subject() string {
	switch {
	case s.Deployment != nil:
		return fmt.Sprint("version ", s.Serial)
	case s.Labels != nil && s.Labels.Invited:
		return fmt.Sprint("invite ", s.Serial)
	case s.Labels != nil:
		return "labels"
	case s.Secrets != nil:
		return fmt.Sprint("secrets ", s.Secrets.Deployment, " ", s.Secrets.For)
	}
	return ""
}

// String is for the audit log.
func (s Statement) String() string {
	switch {
	case s.Deployment != nil && s.Deployment.Removed:
		return fmt.Sprintf("deployment %s is removed", s.Deployment.Name)
	case s.Deployment != nil:
		return fmt.Sprintf("deployment %s, version %d", s.Deployment.Name, s.Deployment.Version)
	case s.Labels != nil:
		return "labels " + cmp.Or(FormatLabels(s.Labels.Values), "none")
	}
	return "the secrets of deployment " + s.Secrets.Deployment
}

// NextSerial is for a statement that is to come after others.
func NextSerial(now time.Time, after ...int64) int64 {
	return max(now.UnixMilli(), slices.Max(append(after, 0))+1)
}
