package taskstore

import (
	"fmt"
	"math"
)

// Principal is who makes a call.
type Principal struct {
	UID   uint32
	Name  string
	Admin bool
}

// Viewer says which owners' tasks a caller may see.
type Viewer func(ownerUID uint32) bool

// Everyone is the Viewer that sees all tasks.
func Everyone(uint32) bool { return true }

// FleetUID owns what operators dispatch. No user can have it.
const FleetUID = math.MaxUint32

// StateKey names the /state of an owner's tasks of one name. Local users differ by uid, and operators, who share one, by name.
func (p Principal) StateKey(taskName string) string {
	if p.UID == FleetUID {
		return fmt.Sprintf("%q/%s", p.Name, taskName)
	}
	return fmt.Sprintf("%d/%s", p.UID, taskName)
}

// Principal is the task's owner, with the rights that the task was started with.
func (r *Record) Principal() Principal {
	return Principal{UID: r.OwnerUID, Name: r.Owner, Admin: r.Trusted}
}
