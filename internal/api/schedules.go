package api

import (
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Repetition ties a Task to the schedule that it is a run of.
type Repetition struct {
	Schedule string `json:"schedule,omitempty"`
}

// Schedule is a task that a node keeps and repeats.
type Schedule struct {
	Name   string         `json:"name"`
	Every  units.Duration `json:"every"`
	Owner  string         `json:"owner"`
	NextIn units.Duration `json:"next_in"` // not a date, which the node may not know

	LastRun   string    `json:"last_run"` // a task's id
	LastStart time.Time `json:"last_start"`
	LastState State     `json:"last_state"`

	Runs     int `json:"runs"`
	Failures int `json:"failures"`
	Skips    int `json:"skips"`
	// LastError is why a run failed, until one succeeds.
	LastError string `json:"last_error,omitempty"`
	// LastSkip is why a turn was skipped, until a whole interval has passed without.
	LastSkip string `json:"last_skip,omitempty"`
	// Restored is set from a restore until it is installed again. Meanwhile each of its writes needs a person.
	Restored bool `json:"restored,omitempty"`
}
