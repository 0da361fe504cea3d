package api

import (
	"encoding/json"
	"time"

	"github.com/hutch/hutch/accel/model"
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
	Backlog     int64            `json:"backlog"`          // records that the hub lacks
	Ignored     map[string]int64 `json:"ignored"`          // messages since the node started, by fault
	Paused      string           `json:"paused,omitempty"` // why a push is, and until when
	Problem     string           `json:"problem,omitempty"`
	Refused     string           `json:"refused,omitempty"`
	Alarm       string           `json:"alarm,omitempty"`
	Quota       string           `json:"quota,omitempty"`   // what waits on the node, since the hub has no room for it
	Rotated     string           `json:"rotated,omitempty"` // the settings for the broker, if the admin has changed them

	Labels      map[string]string `json:"labels,omitempty"` // that the admin has given the node
	Deployments []Deployed        `json:"deployments,omitempty"`
}

// Deployed is how far a node has come with a deployment.
type Deployed struct {
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"` // the last that it had whole
	State   string `json:"state"`
	Reason  string `json:"reason,omitempty"`
}

// What a fleet can push.
const (
	PushImage = "image"
	PushModel = "model"
)

// PushedImage is the settings of an image's push. Its data is an image stream, compressed with zstd.
type PushedImage struct {
	Arch   string `json:"arch"`
	Digest string `json:"digest,omitempty"` // of its OCI manifest, if it has one
}

// PushedModel is the settings of a model's push. Its data is a line with the labels as JSON, and then the model as it is stored.
type PushedModel struct {
	Settings model.Settings `json:"settings"`
	Digest   string         `json:"digest"` // of the file, as a Model has it
	Labels   string         `json:"labels"` // the SHA-256 of that line, with its line feed
}

// LabelsLine starts the data of a model's push.
func LabelsLine(labels []string) []byte {
	line, _ := json.Marshal(append([]string{}, labels...))
	return append(line, '\n')
}
