package message

import (
	"encoding/json"
)

// Kind says what a message's body is.
type Kind string

// Commands, which operators sign for one node.
const (
	KindDispatch   Kind = "dispatch"   // Dispatch; its id becomes the task's, and its data is a tar of inputs
	KindCancel     Kind = "cancel"     // Target
	KindRewind     Kind = "rewind"     // Target
	KindUnschedule Kind = "unschedule" // Target
	KindDecide     Kind = "decide"     // a decision, as the node's own API takes it
	KindPower      Kind = "power"      // a budget, as the node's own API takes it
	KindApply      Kind = "apply"      // Apply
	KindPush       Kind = "push"       // Push; its data is the image or model
	KindUpgrade    Kind = "upgrade"    // Upgrade
	KindRekey      Kind = "rekey"      // no body; the node replaces its keys
	KindBroker     Kind = "broker"     // Broker
	KindRecall     Kind = "recall"     // Recall
)

// The other kinds.
const (
	KindKeys     Kind = "keys"     // Roster, from the admin
	KindHubKey   Kind = "hub-key"  // HubKey, from the admin
	KindHandover Kind = "handover" // Handover, from the admin or the recovery key
	KindAdmit    Kind = "admit"    // Admission, from the hub
	KindInvite   Kind = "invite"   // Invite, from the admin
	KindCall     Kind = "call"     // a method and path, from an operator to the hub's API
	KindEnrol    Kind = "enrol"    // Enrolment
	KindStatus   Kind = "status"   // from a node
	KindReport   Kind = "report"   // from a node
	KindProposal Kind = "proposal" // from a node, within a report
	KindAck      Kind = "ack"      // from the hub
)

// Role is what a command's signer needs. It is empty for any other kind.
func (k Kind) Role() Role {
	switch k {
	case KindDispatch, KindCancel, KindRewind, KindUnschedule, KindRecall:
		return RoleDispatch
	case KindExec, KindRunSchedule:
		return RoleDispatch
	case KindDoctor, KindJournal, KindConfig, KindInventory:
		return RoleDiagnose
	case KindDecide, KindStandingAdd, KindStandingRemove, KindStandingList:
		return RoleApprove
	case KindPower, KindApply, KindRemove, KindPush, KindRekey, KindBroker, KindUpgrade:
		return RoleAdmin
	}
	return ""
}

// Dispatch runs a task, or installs its schedule.
type Dispatch struct {
	// Task is a task file as JSON. If it is absent, it is the first line of the data.
	Task json.RawMessage `json:"task,omitempty"`
}

// Target names a task, or a schedule.
type Target struct {
	Task       string `json:"task,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Skip       bool   `json:"skip,omitempty"` // a rewind goes on after a step that failed
	Schedule   string `json:"schedule,omitempty"`
}

// Apply changes a node's configuration.
type Apply struct {
	Version int64 `json:"version"` // a node takes only a higher one than it has
	// Config is YAML. Each of its keys replaces that key of hutch.yaml.
	Config string `json:"config"`
	// Secrets is a JSON list, encrypted to the node with age.
	Secrets []byte `json:"secrets,omitempty"`
}

// Broker changes a node's way to the broker.
type Broker struct {
	// Change is a broker.Change as JSON, encrypted to the node with age.
	Change []byte `json:"change"`
}

// Push gives a node an image or a model.
type Push struct {
	What string `json:"what"` // image or model
	Name string `json:"name"`
	// Settings is what the node's own API takes before the bytes.
	Settings json.RawMessage `json:"settings,omitempty"`
}
