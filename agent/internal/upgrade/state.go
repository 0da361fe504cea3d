// Package upgrade keeps the releases that a node has taken from its fleet, and decides which hutch runs.
//
// The installed program always starts first, and becomes the node's release if that is newer. A new release is first a
// child of the one that runs, which watches its trial. So nothing that brings the old version back depends on the new one.
package upgrade

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/release"
)

// Release names a folder in Store.
type Release struct {
	Version string `json:"version"`
	Program string `json:"program"` // the SHA-256 of its bin/hutch
}

// State is replaced whole, so a power cut leaves the step before or the step after.
// The installed program may be years older than the release that wrote it, so it can only gain fields.
type State struct {
	Current *Release `json:"current,omitempty"` // it has passed its trial; without one, the installed program runs
	// Installed is the stamp that the installed program had when it first gave way.
	Installed string `json:"installed,omitempty"`
	Trial     *Trial `json:"trial,omitempty"` // the latest
	// Probation is set until Current has kept running for a time.
	Probation *Probation `json:"probation,omitempty"`
}

// Trial is a release that a command has brought.
type Trial struct {
	Release
	Command string `json:"command"`
	Phase   Phase  `json:"phase"`
	Cause   string `json:"cause,omitempty"` // why it last fell back
	// These count the fall-backs that may or may not be the release's fault.
	Cuts     int `json:"cuts,omitempty"`
	Misses   int `json:"misses,omitempty"`
	Silences int `json:"silences,omitempty"` // every trial that did not reach the hub, whatever the old version found
	// Relapsed marks one that failed its probation.
	Relapsed bool `json:"relapsed,omitempty"`
}

// Phase is how far a Trial has got.
type Phase string

// The phases, in their order.
const (
	Ready     Phase = "ready"     // its files are whole, and it waits for the link's word
	Due       Phase = "due"       // the next start tries it
	Checking  Phase = "checking"  // it has the node's data, but does no work, so the snapshot can be put back
	Working   Phase = "working"   // it runs the node, on data that the old version can read
	Unreached Phase = "unreached" // it fell back since the hub did not answer, which may have been an outage
	Failed    Phase = "failed"
	Passed    Phase = "passed"
)

// Store is the folder of a node's releases. It holds two at most: the one that runs, and one on trial or the one before.
// Only the holder of the node's lock may change it.
type Store struct{ Home home.Dir }

const stateFile = "state.json"

func (s Store) path(name ...string) string {
	return filepath.Join(s.Home.Path("releases"), filepath.Join(name...))
}

func (s Store) program(r Release) string { return s.path(r.Version, release.Program) }

func (s Store) file() durable.JSONFile {
	return durable.JSONFile{Path: s.path(stateFile), Format: 1, Spare: true}
}

// Load returns the zero State for a node that has never been sent a release.
func (s Store) Load() (state State, err error) {
	if err := s.file().Load(&state); !errors.Is(err, fs.ErrNotExist) {
		return state, err
	}
	return State{}, nil
}

// Save stores the state, and then removes the files that it has no use for.
func (s Store) Save(state State) error {
	if err := s.file().Save(state); err != nil {
		return err
	}
	s.sweep(state)
	return nil
}

func (s Store) sweep(state State) {
	keep := []string{stateFile, stateFile + ".spare"}
	if state.Current != nil {
		keep = append(keep, state.Current.Version)
	}
	if p := state.Probation; p != nil && p.Previous != nil {
		keep = append(keep, p.Previous.Version)
	}
	if t := state.Trial; t != nil && t.Phase != Failed && t.Phase != Passed {
		keep = append(keep, t.Version)
	}
	if state.Trial == nil || state.Trial.Phase != Checking {
		_ = os.RemoveAll(s.snapshot()) // as below
	}
	entries, _ := os.ReadDir(s.path())
	for _, entry := range entries {
		if !slices.Contains(keep, entry.Name()) {
			_ = os.RemoveAll(s.path(entry.Name())) // the next start tries again
		}
	}
}

// changing keeps a running node's goroutines from sweeping away a release that is being staged.
var changing sync.Mutex

// change stores what edit does, if that returns true.
func (s Store) change(edit func(*State) bool) error {
	changing.Lock()
	defer changing.Unlock()
	state, err := s.Load()
	if err != nil || !edit(&state) {
		return err
	}
	return s.Save(state)
}

// DropWaiting removes a release that waits for its trial, unless its command is still wanted.
func (s Store) DropWaiting(wanted func(command string) bool) error {
	return s.change(func(state *State) bool {
		t := state.Trial
		state.Trial = nil
		return t != nil && (t.Phase == Ready || t.Phase == Unreached) && !wanted(t.Command)
	})
}

// Clear drops the last trial and any probation, with their files. It also drops a current release that the node could not start.
func (s Store) Clear() (State, error) {
	changing.Lock()
	defer changing.Unlock()
	state, err := s.Load()
	if err := errors.Join(err, durable.Mkdir(s.path())); err != nil {
		return state, err
	}
	if state.Current != nil && !s.runs(*state.Current) {
		state.Current = nil
	}
	state.Trial, state.Probation = nil, nil
	return state, s.Save(state)
}

// Stage has fill write a release into an empty folder, and makes it Ready.
func (s Store) Stage(r Release, command string, fill func(dir string) error) (State, error) {
	state, err := s.Clear()
	if err != nil {
		return state, err
	}
	// Until the state names the folder, any sweep removes it.
	if err := os.Mkdir(s.path(r.Version), 0o700); err != nil {
		return state, err
	}
	if err := fill(s.path(r.Version)); err != nil {
		s.sweep(state)
		return state, err
	}
	state.Trial = &Trial{Release: r, Command: command, Phase: Ready}
	return state, errors.Join(durable.Sync(s.path()), s.Save(state))
}

// runs reports whether this process is that release.
func (s Store) runs(r Release) bool {
	self, _ := os.Executable()
	own, ownErr := os.Stat(filepath.Dir(self))
	its, itsErr := os.Stat(filepath.Dir(s.program(r)))
	return ownErr == nil && itsErr == nil && os.SameFile(own, its)
}

// Stock lists the files of the hutch that is running.
func (s Store) Stock() (release.Stock, error) {
	state, stateErr := s.Load()
	self, selfErr := os.Executable()
	assets, err := home.Assets()
	if err := errors.Join(stateErr, selfErr, err); err != nil {
		return release.Stock{}, err
	}
	stock := release.Stock{Paths: []string{self}, Link: state.Current != nil && s.runs(*state.Current)}
	_ = filepath.WalkDir(assets+"/", func(path string, _ fs.DirEntry, _ error) error { // what cannot be read is fetched
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stock.Paths = append(stock.Paths, path)
		}
		return nil
	})
	return stock, nil
}
