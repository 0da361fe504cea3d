// Package report has what a node's link and the hub say to each other.
package report

import (
	"encoding/json"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/sync/message"
)

// Status is retained on the broker. The last will is one that is not Online.
type Status struct {
	Online  bool   `json:"online"`
	Session string `json:"session"`       // a will only ends its own connection's status
	Seq     int64  `json:"seq,omitempty"` // the size of the node's log, which orders statuses
	Number  int    `json:"n,omitempty"`   // counts the statuses of a session

	Version       string            `json:"version,omitempty"`
	Arch          string            `json:"arch,omitempty"`
	Board         string            `json:"board,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Models        []string          `json:"models,omitempty"`
	ModelMemory   int64             `json:"model_memory,omitempty"` // the size of the largest model that it takes
	Secrets       []string          `json:"secrets,omitempty"`      // their names; the hub also keeps those that it was told before
	Allows        []string          `json:"allows,omitempty"`
	ConfigVersion int64             `json:"config_version,omitempty"`
	Problems      []string          `json:"problems,omitempty"`
	Desired       *Desired          `json:"desired,omitempty"`

	Load
	Draw
	Readings
}

// Readings ride on a status, and never cause one. Each is whole, to keep it short, and absent where the node has no such sensor.
type Readings struct {
	Celsius *float64 `json:"celsius,omitempty"`
	Battery *float64 `json:"battery,omitempty"`  // in percent
	FreeMiB *float64 `json:"free_mib,omitempty"` // of its space budget
}

// MaxSecrets bounds the names in a Status.
const MaxSecrets = 256

// Load counts a node's live tasks.
type Load struct {
	Running int `json:"running,omitempty"`
	Queued  int `json:"queued,omitempty"`
	Parked  int `json:"parked,omitempty"`
}

// Draw is a node's power, in watts.
type Draw struct {
	Watts     float64  `json:"watts,omitempty"`
	Estimated bool     `json:"estimated,omitempty"`
	Budget    float64  `json:"budget,omitempty"`
	Headroom  *float64 `json:"headroom,omitempty"` // absent without a budget
}

// Report is all else that a node sends. Its data is the bytes of its parts, one after another, deflated.
type Report struct {
	Hello   bool   `json:"hello,omitempty"`   // the first on a connection
	Keys    int64  `json:"keys"`              // the version of its roster
	KeysBy  string `json:"keys_by,omitempty"` // with Hello: the fingerprint of that roster's signer
	Wiped   bool   `json:"wiped,omitempty"`   // the node has erased itself, as its revocation ordered
	Backlog int64  `json:"backlog,omitempty"`
	Parts   []Part `json:"parts,omitempty"`
	Want    *Want  `json:"want,omitempty"`
	// WantsHubKey comes with Hello. The roster's version cannot say that the message behind it was lost.
	WantsHubKey bool `json:"wants_hub_key,omitempty"`
	// HeedsQuota is set once an ack has had Full. The node then leaves those kinds out.
	HeedsQuota bool `json:"heeds_quota,omitempty"`

	Problems *Problems `json:"problems,omitempty"` // if they have changed since the last status or report
}

// Problems replace those of a node's status, without the cost of a new one.
type Problems struct {
	Seq  int64    `json:"seq"` // as in a Status
	List []string `json:"list,omitempty"`
}

// MaxInflated bounds the data of a report.
const MaxInflated = 2 << 20

// MaxBody is the largest body of a proposal that travels to the hub. It never changes, so it has one version.
const (
	MaxBody     = 16 << 20
	BodyVersion = "1"
)

// Kind is what a Part is a piece of.
type Kind string

// The kinds, most urgent first.
const (
	KindAnswer    Kind = "answer"    // Answer, by the command's id
	KindProposal  Kind = "proposal"  // a signed message, so that operators can check it
	KindTask      Kind = "task"      // Task
	KindSchedules Kind = "schedules" // the node's list
	KindAudit     Kind = "audit"     // records, one a line; offsets count records
	KindLog       Kind = "log"       // a task's events, one a line; offsets are the node's own
	KindOutputs   Kind = "outputs"   // a tar of a task's /out
	KindBody      Kind = "body"      // a proposal's body, and then each of its attachments
)

// Part is a piece of something that the hub is to hold.
type Part struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id,omitempty"`
	// Version differs whenever the whole does. The hub then drops the pieces that it has.
	Version string `json:"version,omitempty"`
	// Seq is the size of the node's log when it was read. The hub takes nothing older than it has.
	Seq    int64 `json:"seq,omitempty"`
	Offset int64 `json:"offset,omitempty"`
	Next   int64 `json:"next"`
	Size   int   `json:"size"` // of its bytes in the data
	Last   bool  `json:"last,omitempty"`

	Checkpoint string     `json:"checkpoint,omitempty"` // of the audit log up to Next
	Pruned     audit.Edge `json:"pruned,omitzero"`      // stands for records that the node no longer has
}

// Want asks for a command's data, from an offset on.
type Want struct {
	SHA256 string `json:"sha256"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size,omitempty"` // the most; 0 for as much as fits
}

// Ack answers a report or an enrolment. Its data is what was wanted, or the admission. Without Re, it says that the hub is back.
type Ack struct {
	Re      string  `json:"re,omitempty"`
	Time    int64   `json:"time,omitempty"` // Unix
	Log     int64   `json:"log,omitempty"`  // how many records the hub holds
	Held    []int64 `json:"held,omitempty"` // for each part, where the hub wants the next
	Alarm   string  `json:"alarm,omitempty"`
	Missing bool    `json:"missing,omitempty"` // it does not have what was wanted
	Refused string  `json:"refused,omitempty"` // why the node is no member
	Epoch   string  `json:"epoch,omitempty"`   // differs after each restore or rebuild of the hub
	Keys    int64   `json:"keys,omitempty"`    // the version of its roster, if the node has a later one
	Full    []Kind  `json:"full,omitempty"`    // what it takes no more of, since the node is at its quota
	Quota   string  `json:"quota,omitempty"`   // that, for people
	Echo    bool    `json:"echo,omitempty"`    // it answers nothing, and asks the node to publish EchoPrefix and Re
}

// EchoPrefix starts the answer to an Ack with Echo.
const EchoPrefix = "echo "

// State is where a command stands.
type State string

// The states of a command.
const (
	Waiting   State = "waiting"  // for its node
	Accepted  State = "accepted" // the node has stored it, and is fetching its data or carrying it out
	Done      State = "done"
	Refused   State = "refused"
	Cancelled State = "cancelled"
	Expired   State = "expired"
)

// Final reports whether nothing more will come of the command.
func (s State) Final() bool { return s != Waiting && s != Accepted }

// Answer is what came of a command.
type Answer struct {
	Kind    message.Kind    `json:"kind"`
	Signer  string          `json:"signer"`
	State   State           `json:"state"`
	Reason  string          `json:"reason,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Resumes time.Time       `json:"resumes,omitzero"` // when the node goes on with one that it has put off
}

// Paused reports whether the node has accepted the command, and has put it off.
func (a Answer) Paused() bool { return a.State == Accepted && !a.Resumes.IsZero() }

// Task is a task, with what else the hub is to expect of it.
type Task struct {
	api.Task
	Version     string           `json:"version"` // of its log and outputs
	LogEnd      int64            `json:"log_end,omitempty"`
	Checkpoints []api.Checkpoint `json:"checkpoints,omitempty"` // the latest
	OutputsSize int64            `json:"outputs_size,omitempty"`
	Repeats     *api.Schedule    `json:"repeats,omitempty"` // the schedule whose latest run it is, as that stands now
}
