package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/hutch/hutch/internal/durable"
)

// ErrStopped means that the node was told to stop during a trial, which is held again at its next start.
var ErrStopped = errors.New("the node was stopped during the trial")

// mostSilences bounds the trials of a release that outages seem to keep from the hub, since each stops all tasks.
const mostSilences = 8

// try takes a trial from Due to its end. After any error but ErrStopped, the stored phase tells the next start what to undo.
//
// The release is run twice. While Checking it may convert the data, but it tells nobody anything and sends no write, so putting
// the snapshot back loses nothing and repeats nothing. While Working it does all that a node does, so what it stores must stay.
func (l Launcher) try(ctx context.Context, state *State) error {
	defer l.OnTrial()()
	t := state.Trial
	slog.Info("an upgrade is on trial", "release", t.Version)
	if err := l.takeSnapshot(); err != nil {
		return l.fallBack(state, Failed, "the node could not copy its data before the trial: "+firstLine(err))
	}
	for _, phase := range []Phase{Checking, Working} {
		t.Phase = phase
		if err := l.Save(*state); err != nil {
			return l.fallBack(state, Failed, "the node could not store the trial's state: "+firstLine(err))
		}
		failure := watch(ctx, l.program(t.Release), phase, l.Home)
		converted := false
		if failure == nil && phase == Checking {
			if failure = l.Readable(); failure != nil {
				failure = fmt.Errorf("it damaged the node's data: %w", failure)
			}
			converted = errors.Is(failure, durable.ErrNewerFormat)
		}
		switch {
		case converted: // once it has worked on that data, there is no way back
			return l.pass(state, nil)
		case errors.Is(failure, ErrStopped):
			return cmp.Or(l.fallBack(state, Ready, failure.Error()), ErrStopped)
		case errors.Is(failure, ErrUnreached):
			if t.Silences++; t.Silences >= mostSilences {
				return l.fallBack(state, Failed, fmt.Sprintf("%v (in %d trials)", failure, t.Silences))
			}
			return l.fallBack(state, Unreached, failure.Error())
		case failure != nil:
			return l.fallBack(state, Failed, failure.Error())
		}
	}
	return l.pass(state, &Probation{Previous: state.Current})
}

func (l Launcher) pass(state *State, probation *Probation) error {
	slog.Info("an upgrade has passed its trial", "release", state.Trial.Version)
	if state.Current == nil {
		state.Installed = ownStamp()
	}
	state.Current, state.Trial.Phase, state.Probation = &state.Trial.Release, Passed, probation
	return l.Save(*state)
}
