package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"syscall"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/sync/release"
)

// mostCuts is how often a trial may end in a power cut. The release may be what brings the board down.
const mostCuts = 3

// Launcher decides which hutch runs a node. Set every field.
type Launcher struct {
	Store
	Version string // of this program; one that was built from source has none that release.IsVersion takes
	// Readable says why this program cannot open the node's data, or returns nil.
	Readable func() error
	// Exec replaces the process with a program, and returns only if that fails.
	Exec func(program string) error
	// OnTrial is called before a trial, and what it returns after.
	OnTrial func() (done func())
}

// Launch returns if this program is to run the node. First it finishes what a power cut has left, and holds a trial that is due.
// If the node's release could not be started, lost says why. The caller holds the node's lock.
func (l Launcher) Launch(ctx context.Context) (lost string, err error) {
	info, err := os.Stat(l.path())
	if err != nil {
		return "", nil //nolint:nilerr // it has no releases
	}
	// Root must never run what a user can write.
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() || !l.Home.Free() {
		return "", fmt.Errorf("%s is another user's, and holds programs (start the node as that user)", l.path())
	}
	state, err := l.Load()
	if errors.Is(err, durable.ErrBadJSON) {
		if state = l.salvage(); state.Current == nil {
			l.sweep(state) // first, for the room
			return fmt.Sprintf("hutch %s runs, since %v (send the upgrade again)", l.Version, err), l.Save(state)
		}
		err = l.Save(state)
	}
	if err != nil {
		return "", err
	}
	if state.Current != nil && !l.runs(*state.Current) {
		if lost, err = l.handOver(ctx, &state); err != nil {
			return "", err
		}
	}
	if err := l.recoverTrial(&state); err != nil {
		return "", fmt.Errorf("take back an upgrade that was cut off: %w", err)
	}
	if t := state.Trial; t != nil && t.Relapsed && lost == "" {
		lost = fmt.Sprintf("hutch %s runs, and not %s: %s (send another release)", l.Version, t.Version, t.Cause)
	}
	l.sweep(state)
	if state.Trial == nil || state.Trial.Phase != Due {
		return lost, nil
	}
	if err := l.try(ctx, &state); err != nil || state.Trial.Phase != Passed {
		return lost, err
	}
	// This program's files may be gone by now, so it cannot go on.
	return "", fmt.Errorf("start hutch %s: %w", state.Current.Version, l.become(ctx, *state.Current))
}

// handOver has the installed program become the node's release, and returns if it is to run the node itself.
func (l Launcher) handOver(ctx context.Context, state *State) (lost string, err error) {
	if l.supersedes(*state) && !errors.Is(l.Readable(), durable.ErrNewerFormat) {
		slog.Info("the installed hutch takes over from the fleet's release", "installed", l.Version, "release", state.Current.Version)
		state.Current, state.Probation = nil, nil
		l.sweep(*state) // first, for the room
		return "", l.Save(*state)
	}
	if l.countStart(state); state.Current == nil {
		return "", nil
	}
	slog.Info("starting the fleet's release", "release", state.Current.Version, "installed", l.Version)
	if err = l.start(ctx, *state.Current); errors.Is(err, ErrStopped) {
		return "", err
	}
	return fmt.Sprintf("hutch %s runs, since %s cannot start: %v (send the upgrade again)", l.Version, state.Current.Version, err), nil
}

// salvage stands in for a state that is lost. It keeps the highest release only if this program cannot read the node's data.
func (l Launcher) salvage() (state State) {
	if !errors.Is(l.Readable(), durable.ErrNewerFormat) {
		return state
	}
	entries, _ := os.ReadDir(l.path())
	for _, entry := range entries {
		r := Release{Version: entry.Name()}
		if !release.IsVersion(r.Version) || state.Current != nil && release.Compare(r.Version, state.Current.Version) < 0 {
			continue
		}
		if digest, err := release.Digest(l.program(r)); err == nil {
			r.Program = digest
			state.Current = &r
		}
	}
	return state
}

// supersedes reports whether this, the installed program, is to run in place of the current release.
func (l Launcher) supersedes(state State) bool {
	if release.IsVersion(l.Version) {
		return release.Compare(l.Version, state.Current.Version) >= 0
	}
	return ownStamp() != state.Installed // it has no version to compare, so it is newer if it was installed later
}

func ownStamp() string {
	info, err := os.Stat("/proc/self/exe")
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().Unix())
}

// start returns only if it fails. A program that the card has damaged might start, and then crash for ever.
func (l Launcher) start(ctx context.Context, r Release) error {
	if digest, err := release.Digest(l.program(r)); err != nil || digest != r.Program {
		return cmp.Or(err, errors.New("its program is damaged"))
	}
	return l.become(ctx, r)
}

// become refuses once the node has been told to stop, since the next program would not know of that.
func (l Launcher) become(ctx context.Context, r Release) error {
	if ctx.Err() != nil {
		return ErrStopped
	}
	return l.Exec(l.program(r))
}

// recoverTrial ends a trial whose watcher did not live to do so.
func (l Launcher) recoverTrial(state *State) error {
	t := state.Trial
	switch {
	case t == nil:
		return nil
	case t.Phase == Checking || t.Phase == Working:
		t.Cuts++
		if t.Cuts >= mostCuts {
			return l.fallBack(state, Failed, fmt.Sprintf("the node crashed or lost power during each of %d trials", t.Cuts))
		}
		return l.fallBack(state, Ready, "the node crashed or lost power during the trial")
	case (t.Phase == Due || t.Relapsed) && release.IsVersion(l.Version) && release.Compare(l.Version, t.Version) >= 0:
		state.Trial = nil // a package has overtaken it
		l.sweep(*state)
		return l.Save(*state)
	}
	return nil
}

// fallBack can be repeated after a power cut. If the disk is too full for it, the release is given up for its room.
func (l Launcher) fallBack(state *State, next Phase, cause string) error {
	slog.Warn("an upgrade did not pass its trial", "release", state.Trial.Version, "cause", cause)
	err := l.endTrial(state, next, cause)
	if err != nil && os.RemoveAll(l.path(state.Trial.Version)) == nil {
		err = l.endTrial(state, Failed, cause+"; and then "+firstLine(err))
	}
	return err
}

// endTrial changes state only if it succeeds.
func (l Launcher) endTrial(state *State, next Phase, cause string) error {
	if state.Trial.Phase == Checking {
		if err := l.restoreSnapshot(); err != nil {
			return err
		}
	}
	ended, trial := *state, *state.Trial
	ended.Trial, trial.Phase, trial.Cause = &trial, next, cause
	err := l.Save(ended)
	if err == nil {
		*state = ended
	}
	return err
}
