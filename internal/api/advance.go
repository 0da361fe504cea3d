package api

// AdvanceKind says what approved a write in advance.
type AdvanceKind string

// The kinds of Advance.
const (
	AdvanceAuto     AdvanceKind = "auto"     // the write is inside the bounds of a policy line
	AdvanceStanding AdvanceKind = "standing" // a person approved an identical write for a time
)

// Advance is an approval that was given before the write was made, so that nobody was asked.
type Advance struct {
	Kind AdvanceKind `json:"kind"`
	// By is the policy's line, or the people whose standing approval it is.
	By string `json:"by"`
	// ID is that of the standing approval.
	ID string `json:"id,omitempty"`
}

// String completes "approved by".
func (a *Advance) String() string {
	if a.Kind == AdvanceAuto {
		return "the bounds of the policy's line " + a.By
	}
	return "a standing approval of " + a.By
}
