package message

import (
	"fmt"
	"slices"
	"strings"
)

// Role is what an operator's key may do.
type Role string

// The roles. Only the admin's key has RoleAdmin, which includes RoleDiagnose.
const (
	RoleDispatch Role = "dispatch"
	RoleApprove  Role = "approve"
	RoleDiagnose Role = "diagnose"
	RoleAdmin    Role = "admin"
)

// Admin is the name of the operator who runs the fleet.
const Admin = "admin"

// Operator is a person or a program that nodes obey.
type Operator struct {
	Name  string `json:"name"`
	Key   Key    `json:"key"`
	Roles []Role `json:"roles"`
	// Browser marks a key that the hub's pages can sign with.
	Browser bool `json:"browser,omitempty"`
}

// Person is whose votes a signer casts: the keys ada and ada@phone have one vote between them.
func Person(signer string) string {
	person, _, _ := strings.Cut(signer, "@")
	return person
}

// May says why the operator may not give a command, or returns nil.
func (o Operator) May(kind Kind) error {
	switch {
	case kind.Role() == "":
		return fmt.Errorf("%.40q is no command that this version of hutch knows", kind)
	case o.Browser && !slices.Contains([]Kind{KindDecide, KindCancel, KindRewind}, kind):
		return fmt.Errorf("%s is a browser's key, which cannot %s (use the command line)", o.Name, kind)
	case kind == KindRecall && len(o.Roles) > 0: // MayCancel judges it, by the command that it names
	case kind.Role() == RoleDiagnose && slices.Contains(o.Roles, RoleAdmin):
	case !slices.Contains(o.Roles, kind.Role()):
		return fmt.Errorf("%s lacks the role %s (see hutch fleet keys)", o.Name, kind.Role())
	}
	return nil
}
