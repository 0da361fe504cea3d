package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// Repetition ties a Task to the schedule that it is a run of.
type Repetition struct {
	Schedule string `json:"schedule,omitempty"`
	// Trigger is why the run started: "on SOURCE", "at TIME" or "by PERSON". It is empty for the turn of an interval.
	Trigger string `json:"trigger,omitempty"`
}

// Schedule is a task that a node keeps and repeats.
type Schedule struct {
	Name   string         `json:"name"`
	Every  units.Duration `json:"every"` // 0 without an interval
	Owner  string         `json:"owner"`
	NextIn units.Duration `json:"next_in"` // not a date, which the node may not know; 0 if no time is due

	At       string         `json:"at,omitempty"`
	Timezone string         `json:"timezone,omitempty"` // of At
	On       []string       `json:"on,omitempty"`
	Cooldown units.Duration `json:"cooldown,omitempty"`

	LastRun   string    `json:"last_run"` // a task's id
	LastStart time.Time `json:"last_start"`
	LastState State     `json:"last_state"`
	// LastResult is the Result of LastRun. Only the APIs fill it in, so it is not stored or sent twice.
	LastResult json.RawMessage `json:"last_result,omitempty"`

	Runs     int `json:"runs"`
	Failures int `json:"failures"`
	Skips    int `json:"skips"`
	// LastError is why a run failed, until one succeeds.
	LastError string `json:"last_error,omitempty"`
	// LastSkip is why a turn was skipped, until a whole interval has passed without.
	LastSkip string `json:"last_skip,omitempty"`
	// Problem is what keeps it from starting when it should: a clock that cannot be trusted, or a source whose changes go unseen.
	Problem string `json:"problem,omitempty"`
	// Readiness is for the node's own use.
	Readiness Readiness `json:"-"`
	// Restored is set from a restore until it is installed again. Meanwhile each of its writes needs a person.
	Restored bool `json:"restored,omitempty"`
}

// When says what starts the schedule, as in "every 15m and on door, camera".
func (s Schedule) When() string {
	var parts []string
	if s.Every > 0 {
		parts = append(parts, fmt.Sprint("every ", s.Every))
	}
	if s.At != "" {
		parts = append(parts, strings.Join(strings.Fields("at "+s.At+" "+s.Timezone), " "))
	}
	if len(s.On) > 0 {
		parts = append(parts, "on "+strings.Join(s.On, ", "))
	}
	return strings.Join(parts, " and ")
}

// Readiness says whether a schedule would notice its next time or change.
type Readiness int

// A schedule whose only Problem is a parked run is Ready.
const (
	Ready    Readiness = iota
	Starting           // the first try to follow a source has yet to end
	Impaired
)
