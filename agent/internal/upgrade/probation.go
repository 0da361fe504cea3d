package upgrade

import (
	"fmt"
	"log/slog"
)

// mostStarts is how often a release on probation may start without getting far enough to be confirmed.
const mostStarts = 3

// Probation follows a trial, which cannot show how a release behaves as the service itself.
type Probation struct {
	Previous *Release `json:"previous,omitempty"` // without one, the installed program
	Starts   int      `json:"starts,omitempty"`
}

// Confirm ends the probation of the release that this process is, and frees the room of the one before.
func (s Store) Confirm() error {
	return s.change(func(state *State) bool {
		confirmed := state.Probation != nil && state.Current != nil && s.runs(*state.Current)
		state.Probation = nil
		return confirmed
	})
}

// ForgiveStart is for a release that has stopped cleanly, as when its board is switched off soon after each start.
func (s Store) ForgiveStart() error {
	return s.change(func(state *State) bool {
		counted := state.Probation != nil && state.Probation.Starts > 0
		if counted {
			state.Probation.Starts--
		}
		return counted
	})
}

// countStart is called by the installed program. It goes back to the version before once the release has had its starts.
func (l Launcher) countStart(state *State) {
	p := state.Probation
	if p == nil {
		return
	}
	if p.Starts++; p.Starts > mostStarts {
		cause := fmt.Sprintf("it passed its trial, but then did not keep running in %d starts", mostStarts)
		state.Trial = &Trial{Release: *state.Current, Phase: Failed, Cause: cause, Relapsed: true}
		state.Current, state.Probation = p.Previous, nil
	}
	if err := l.Save(*state); err != nil { // a full disk must not keep the node from starting
		slog.Error("count the starts of a release", "error", err)
	}
}
