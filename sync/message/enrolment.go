package message

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// The names under which an enrolment is signed.
const (
	ByInvite      = "invite"
	ByPredecessor = "predecessor" // the key that the node had before a restore or a rotation
)

// Invite lets whoever has its private key enrol nodes. The admin signs it.
type Invite struct {
	Name string `json:"name"`
	Key  Key    `json:"key"`
	// Count, if it is not 0, is how many may enrol, each under a name that starts with Name and a dash.
	Count  int      `json:"count,omitempty"`
	Issued int64    `json:"issued,omitempty"` // in Unix milliseconds
	Admins []string `json:"admins,omitempty"` // the handovers that lead to the signer
	// Labels are those that deployments select its nodes by.
	Labels map[string]string `json:"labels,omitempty"`
	// Deployed has, for each deployment, the serial below which its nodes take no version.
	Deployed map[string]int64 `json:"deployed,omitempty"`

	By Admins `json:"-"` // those handovers, verified
}

// ReadInvite verifies an invite by any admin that the fleet has had, and returns it with when it expires.
func ReadInvite(signed []byte, founder Key) (invite Invite, expires int64, err error) {
	invite, o, by, err := ReadByAdmin[Invite](signed, founder, Hub, KindInvite)
	if err != nil {
		return invite, 0, err
	}
	invite.By = by
	return invite, o.Expires, nil
}

// Admits says why a node of this name cannot use the invite, or returns nil.
func (i Invite) Admits(name string) error {
	if i.Count == 0 && name != i.Name {
		return fmt.Errorf("the token is for the node %s", i.Name)
	}
	if i.Count != 0 && !strings.HasPrefix(name, i.Name+"-") {
		return fmt.Errorf("the token is for nodes whose names start with %s-", i.Name)
	}
	return CheckName(name)
}

// Enrolment gives a node's public keys. The invite's key signs it, and the invite is its data, so
// an operator can trace a node's keys to the admin without trusting the hub. After a restore
// or a rotation, the key before signs the new enrolment, and the enrolment before is the data.
type Enrolment struct {
	Name   string `json:"name"`
	Key    Key    `json:"key"`
	LogKey string `json:"log_key"` // verifies its audit log
	Age    string `json:"age"`     // secrets are encrypted to it
	// After has the fingerprints in the addresses that the node had before each restore from a backup, oldest first.
	After []string `json:"after,omitempty"`
	// ID is the fingerprint in the node's address, once a rotation has made Key another.
	ID string `json:"id,omitempty"`
	// Encrypts tells the hub to encrypt from its first message on.
	Encrypts bool `json:"encrypts,omitempty"`

	// ReadEnrolment sets these.
	Issued    int64  `json:"-"` // its invite's
	Former    []Key  `json:"-"` // the keys that the node had at this address
	RotatedBy []byte `json:"-"` // the enrolment of its latest rotation, at any address
}

// Fingerprint is that in the node's address.
func (e Enrolment) Fingerprint() string { return cmp.Or(e.ID, e.Key.Fingerprint()) }

// Address names one enrolment, so that no command for a board holds for its reflashed self.
func (e Enrolment) Address() string { return e.Name + "/" + e.Fingerprint() }

// Origin is the address that was invited, which restores do not change.
func (e Enrolment) Origin() string {
	if len(e.After) > 0 {
		return e.Name + "/" + e.After[0]
	}
	return e.Address()
}

// Successor is the enrolment of this node, restored from a backup and with a new key and address.
func (e Enrolment) Successor(key Key) Enrolment {
	return Enrolment{Name: e.Name, Key: key, LogKey: e.LogKey, Age: e.Age, After: append(slices.Clone(e.After), e.Fingerprint()), Encrypts: e.Encrypts}
}

// Rotated is the enrolment of this node with new keys, at the same address.
func (e Enrolment) Rotated(key Key, age string) Enrolment {
	return Enrolment{Name: e.Name, Key: key, LogKey: e.LogKey, Age: age, After: e.After, ID: e.Fingerprint(), Encrypts: true}
}

// ReadEnrolment verifies an enrolment, and returns it with its invite and when that expires.
func ReadEnrolment(signed []byte, founder Key) (e Enrolment, invite Invite, expires int64, err error) {
	// Each line's data is the lines after it, and the last is the invite.
	start := bytes.LastIndexByte(signed, '\n') + 1
	if invite, expires, err = ReadInvite(signed[start:], founder); err != nil {
		return e, invite, 0, err
	}
	if start == 0 {
		return e, invite, 0, Malformed
	}
	for signer, first := invite.Key, true; start > 0; signer, first = e.Key, false {
		start = bytes.LastIndexByte(signed[:start-1], '\n') + 1
		next, _, err := Read[Enrolment](signed[start:], founder.Fingerprint(), Hub, KindEnrol, signer)
		switch {
		case err != nil:
			return Enrolment{}, invite, 0, err
		case first && len(next.After) == 0 && next.ID == "":
		case !first && reflect.DeepEqual(next, e.Successor(next.Key)):
			next.RotatedBy = e.RotatedBy
		case !first && reflect.DeepEqual(next, e.Rotated(next.Key, next.Age)):
			next.Former, next.RotatedBy = append(e.Former, e.Key), signed[start:]
		default:
			return Enrolment{}, invite, 0, Malformed
		}
		e = next
	}
	e.Issued = invite.Issued
	return e, invite, expires, invite.Admits(e.Name)
}
