package api

import (
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/units"
)

// Join enrols a node in a fleet.
type Join struct {
	Token   string         `json:"token"`
	Name    string         `json:"name,omitempty"`
	Allows  []string       `json:"allows,omitempty"`
	Replace bool           `json:"replace,omitempty"` // it leaves the fleet that it is in
	Wait    units.Duration `json:"wait,omitempty"`    // for the hub's answer
	// Broker replaces what the token says of the same things.
	Broker broker.Options `json:"broker,omitzero"`
}

// Link is how a node stands with its fleet.
type Link struct {
	Fleet       string           `json:"fleet"`
	Address     string           `json:"address"`
	Allows      []string         `json:"allows,omitempty"`
	Enrolled    bool             `json:"enrolled"`
	Synced      bool             `json:"synced"`           // the hub has answered a report since the node started
	Broker      string           `json:"broker,omitempty"` // while it is connected
	LastContact time.Time        `json:"last_contact,omitzero"`
	Backlog     int64            `json:"backlog"` // records that the hub lacks
	Ignored     map[string]int64 `json:"ignored"` // messages since the node started, by fault
	Problem     string           `json:"problem,omitempty"`
	Refused     string           `json:"refused,omitempty"`
	Alarm       string           `json:"alarm,omitempty"`
}
