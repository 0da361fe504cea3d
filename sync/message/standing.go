package message

// The commands about standing decisions. A KindDecide with a time makes one too.
const (
	KindStandingAdd    Kind = "standing-add"    // a standing decision on writes that another node proposed
	KindStandingRemove Kind = "standing-remove" // StandingTarget
	KindStandingList   Kind = "standing-list"   // an inquiry, with no body
)

// StandingTarget names a standing decision.
type StandingTarget struct {
	ID string `json:"id"`
}
