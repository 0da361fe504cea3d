// Package view has what the hub's API shows to operators. Clients use it without linking the hub.
package view

import (
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// DefaultAddress is where the hub listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:7440"

// DefaultQuota is how many bytes the hub stores for each node unless it is told otherwise. LeastQuota leaves each kind room for a message.
const (
	DefaultQuota = 4 << 30
	LeastQuota   = 32 << 20
)

// CallLife is how long the signature of a call holds, and so how far the clocks may differ.
const CallLife = 5 * time.Minute

// Page is some items, newest first. It may be short, or empty, and still have a Next.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  uint64 `json:"next,omitempty"`
}

// Status describes a hub.
type Status struct {
	Fleet   string                  `json:"fleet"`
	Time    time.Time               `json:"time"`
	Rebuilt bool                    `json:"rebuilt,omitempty"`
	Founder message.Key             `json:"founder"`          // the key whose fingerprint is the fleet's id
	Key     message.Key             `json:"key"`              // the hub's own
	Broker  string                  `json:"broker,omitempty"` // while it is connected
	Problem string                  `json:"problem,omitempty"`
	Nodes   int                     `json:"nodes"`
	Online  int                     `json:"online"`
	Alarms  int                     `json:"alarms"`
	Quota   int64                   `json:"quota"` // bytes for each node
	Records uint64                  `json:"records"`
	Cursor  string                  `json:"cursor"`  // of the latest event
	Ignored map[message.Fault]int64 `json:"ignored"` // messages since it started
	Former  []FormerBroker          `json:"former_brokers,omitempty"`
	Paused  []Command               `json:"paused,omitempty"` // the latest that their nodes have put off
}

// FormerBroker is one that the hub still serves, during a move to another.
type FormerBroker struct {
	URL     string   `json:"url"`
	Problem string   `json:"problem,omitempty"`
	Nodes   []string `json:"nodes"` // that have yet to move
}

// Rotated is the outcome of a change of the hub's settings for its broker.
type Rotated struct {
	Broker    string         `json:"broker"`
	Confirmed bool           `json:"confirmed"` // a node has answered through them
	Former    []FormerBroker `json:"former_brokers,omitempty"`
}

// The states of a node.
const (
	Online   = "online"
	Offline  = "offline"
	Revoked  = "revoked"
	Replaced = "replaced" // a board has enrolled under its name since
)

// Node is a member as operators see it.
type Node struct {
	Name        string `json:"name"`
	Address     string `json:"address"`
	State       string `json:"state"`
	Restores    int    `json:"restores,omitempty"`     // from backups, since it was invited
	Encrypts    bool   `json:"encrypts"`               // false for a node of the first release
	KeysVersion int64  `json:"keys_version,omitempty"` // the version of the roster that it has reported since the hub started
	Wiped       bool   `json:"wiped,omitempty"`        // it has confirmed that it erased itself
	report.Status
	AdminLabels  map[string]string `json:"admin_labels,omitempty"` // those of its labels that deployments select by
	Joined       time.Time         `json:"joined"`
	LastContact  time.Time         `json:"last_contact,omitzero"`
	OfflineSince time.Time         `json:"offline_since,omitzero"` // absent if the hub was not there to see it leave
	NoBroker     bool              `json:"no_broker,omitempty"`    // it counts as offline because the hub has no broker, and may be well
	Measured     time.Time         `json:"watts_at,omitzero"`      // its draw is no older than this
	Records      int64             `json:"records"`                // that the hub has verified
	Backlog      int64             `json:"backlog"`                // that it lacked at the last contact
	Waiting      int               `json:"waiting"`                // commands
	Alarm        string            `json:"alarm,omitempty"`
	Enrolment    string            `json:"enrolment"` // signed, so that a client need not take the hub's word for the node's keys

	Stored       int64   `json:"stored"`                        // bytes that count to its quota
	OverQuota    string  `json:"over_quota,omitempty"`          // what the hub takes no more of
	Acknowledged []Alarm `json:"acknowledged_alarms,omitempty"` // oldest first
}

// Alarm is why the hub has frozen a copy of a node's log.
type Alarm struct {
	Part     int       `json:"part"` // of the log, from 1, that the alarm has ended
	Text     string    `json:"alarm"`
	Raised   time.Time `json:"raised,omitzero"`
	Records  int64     `json:"records"`            // the size of the frozen copy
	Evidence string    `json:"evidence,omitempty"` // the node's signed head that does not fit it

	By           string    `json:"by,omitempty"`
	Acknowledged time.Time `json:"acknowledged,omitzero"`
	Reason       string    `json:"reason,omitempty"`
}

// Summary is a sentence about an alarm that has been acknowledged.
func (a Alarm) Summary() string {
	summary := fmt.Sprintf("%s acknowledged an alarm on %s: %s", a.By, a.Acknowledged.Format(time.DateOnly), a.Text)
	if a.Reason != "" {
		summary += " (reason: " + a.Reason + ")"
	}
	return summary
}

// Invite is a token that nodes have enrolled with.
type Invite struct {
	Signed string `json:"signed"` // by the admin
	Uses   int    `json:"uses"`
}

// Schedule is a repeating task, as its node last reported it.
type Schedule struct {
	api.Schedule
	Node     string    `json:"node"`
	Online   bool      `json:"online"` // its node is, so this is current
	Reported time.Time `json:"reported,omitzero"`
}

// WaitsForNode is the reason of a task whose dispatch has no answer yet.
const WaitsForNode = "waits for its node"

// Task is a task as its node last reported it.
type Task struct {
	report.Task
	Address string `json:"address"` // of its node
}

// SignedProposal is a proposal with the message that it came in.
type SignedProposal struct {
	api.Proposal
	Signed string `json:"signed"` // by its node; whoever decides should read this, and not the hub's copy
}

// Proposal is a proposal as its node last reported it.
type Proposal struct {
	SignedProposal
	Address   string `json:"address"`
	Enrolment string `json:"enrolment"` // traces the node's key to the admin's
}

// Command is what has come of an operator's message.
type Command struct {
	ID   string `json:"id"`
	Node string `json:"node"`
	report.Answer
	Expires time.Time   `json:"expires,omitzero"`
	Key     message.Key `json:"key,omitempty"`    // that signed it
	Unsent  bool        `json:"unsent,omitempty"` // it has not left the hub, so its node cannot have it

	// These are a decision's.
	Proposal string      `json:"proposal,omitempty"`
	Verdict  api.Verdict `json:"verdict,omitempty"`
}

// MayHaveArrived ends the reason of a command that the hub has cancelled after sending it, until its node says more.
const MayHaveArrived = ", but its node may have it already"

// Record is an audit record with its node.
type Record struct {
	audit.Record
	Node string `json:"node"`
}
