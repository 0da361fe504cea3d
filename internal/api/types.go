// Package api has the messages between a node and its clients, and the client.
package api

import (
	"crypto/x509"
	"encoding/json"
	"time"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/task"
	"github.com/hutch/hutch/internal/units"
)

// State is where a task or step stands.
type State string

// The states of a task. A step is never parked or cancelled, and is Skipped if its task ended first.
const (
	Queued    State = "queued"
	Running   State = "running"
	Parked    State = "parked"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
)

// Ended reports whether a task in this state has an exit code.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// The exit codes that are not a command's own.
const (
	ExitTimeout   = 124
	ExitHutch     = 125
	ExitCancelled = 130
)

// Task is a task as clients see it.
type Task struct {
	ID              string   `json:"id"`
	Name            string   `json:"name"`
	Node            string   `json:"node"`
	State           State    `json:"state"`
	Reason          string   `json:"reason,omitempty"` // why it waits, or why it failed
	ExitCode        *int     `json:"exit_code"`
	Steps           []Step   `json:"steps"`
	Joules          *float64 `json:"joules"`                     // null until it has run
	JoulesEstimated bool     `json:"joules_estimated,omitempty"` // no sensor measured them
	Owner           string   `json:"owner"`
	Parent          string   `json:"parent,omitempty"`  // of a fork
	Sandbox         bool     `json:"sandbox,omitempty"` // it stays after its steps, until it is closed
	Ready           bool     `json:"ready,omitempty"`   // a sandbox is set up, and takes commands
	Lineage
	Repetition
	Inference
	// These are the tokens of its calls to providers' models, without its children's.
	ProviderInputTokens  int64 `json:"provider_input_tokens,omitempty"`
	ProviderOutputTokens int64 `json:"provider_output_tokens,omitempty"`

	Image       string     `json:"image"`
	ImageDigest string     `json:"image_digest,omitempty"`
	Accel       string     `json:"accel,omitempty"`
	Memory      units.Size `json:"memory"`
	Priority    string     `json:"priority"`
	Created     time.Time  `json:"created"`
	Ended       time.Time  `json:"ended,omitzero"`

	Workspace string `json:"workspace,omitempty"` // the client's folder that /task is a copy of

	Outputs int `json:"outputs"` // entries collected from /out
	// Result is what was in /out/result.json when it ended. ResultError says why a file that was there is not shown.
	Result      json.RawMessage `json:"result,omitempty"`
	ResultError string          `json:"result_error,omitempty"`
	// Dropped is set once the node has removed its log and outputs for want of space, before its hub had them.
	Dropped  bool      `json:"dropped,omitempty"`
	Refusals []Refusal `json:"refusals,omitempty"`
}

// Step is one step of a Task.
type Step struct {
	Name     string `json:"name"`
	State    State  `json:"state"`
	ExitCode *int   `json:"exit_code"`
	// Rehearsal is set on a step with plan: true until all its writes are done. What it has printed need not have happened.
	Rehearsal bool `json:"rehearsal,omitempty"`
}

// Terminal says what a client attaches to a command.
type Terminal struct {
	Stdin bool `json:"stdin,omitempty"`
	TTY   bool `json:"tty,omitempty"`
}

// Submission is a task to run. A tar of its inputs follows it, if it has any.
type Submission struct {
	Spec      task.Spec  `json:"spec"`
	Secrets   []Secret   `json:"secrets,omitempty"` // lent for this run
	Workspace *Workspace `json:"workspace,omitempty"`
	Terminal
}

// Exec is a command to run in a task. Inputs follow it, one a line.
type Exec struct {
	Args    []string          `json:"args"`
	Cwd     string            `json:"cwd,omitempty"`     // a relative one starts from /task
	Env     map[string]string `json:"env,omitempty"`     // laid over the task's
	Timeout units.Duration    `json:"timeout,omitempty"` // after which it is killed, with ExitTimeout
	Terminal
}

// Input is one thing from a client's terminal.
type Input struct {
	Data    []byte `json:"data,omitempty"`
	End     bool   `json:"end,omitempty"`
	Rows    uint16 `json:"rows,omitempty"`
	Columns uint16 `json:"columns,omitempty"`
}

// The streams of an Event.
const (
	Stdout = "stdout"
	Stderr = "stderr"
	Note   = "hutch"
)

// Event is one line of what a task or a command does. It has one of its parts.
type Event struct {
	Stream string `json:"stream,omitempty"`
	Data   []byte `json:"data,omitempty"`

	Task     *Task     `json:"task,omitempty"`
	Proposal *Proposal `json:"proposal,omitempty"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Error    string    `json:"error,omitempty"` // in place of a command's exit code: why hutch could not finish it
}

// Checkpoint is a saved state of a task.
type Checkpoint struct {
	Number int       `json:"number"`
	Name   string    `json:"name"`
	Cause  string    `json:"cause"` // step, request, park, timeout, energy, limit or cancel
	Step   int       `json:"step"`  // from 1: the step that it is after, or in
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`
	// PauseMS is how long the VM stood still for it.
	PauseMS float64 `json:"pause_ms"`
	Damage  string  `json:"damage,omitempty"`
	Failed  bool    `json:"failed,omitempty"` // it is after a step that failed
	Final   bool    `json:"final,omitempty"`  // the task has not run since
}

// Restore names the checkpoint of a rewind or a fork: a name, a step's number, 0
// for the start, or nothing for the latest. A fork with Exec runs that alone.
type Restore struct {
	Checkpoint string `json:"checkpoint"`
	Exec       *Exec  `json:"exec,omitempty"`
	// Skip goes on after a step that failed. Without it, that step runs again.
	Skip bool `json:"skip,omitempty"`
}

// Restored is the task that now runs, and the writes since its checkpoint, which stay done.
type Restored struct {
	Task    Task           `json:"task"`
	Sent    []EarlierWrite `json:"sent"`
	Retries string         `json:"retries,omitempty"` // the failed step that runs again
}

// AddedGrant widens a live task for a while.
type AddedGrant struct {
	Grants []grant.Rule   `json:"grants"`
	For    units.Duration `json:"for"`
}

// Prune says what to clean up, of tasks that ended at least OlderThan ago.
type Prune struct {
	OlderThan units.Duration `json:"older_than"`
	Tasks     bool           `json:"tasks"`     // the tasks themselves, not only their checkpoints
	Templates bool           `json:"templates"` // also those that were used lately
}

// Pruned is what a Prune removed.
type Pruned struct {
	Tasks int   `json:"tasks"`
	Bytes int64 `json:"bytes"`
}

// Host is an entry for hosts in hutch.yaml, with its CA as PEM.
type Host struct {
	Name string `json:"name,omitempty"`
	HostSettings
	CAPEM string `json:"ca_pem,omitempty"`
}

// Status describes a node.
type Status struct {
	Node       string        `json:"node"`
	Version    string        `json:"version"`
	PID        int           `json:"pid"`
	Home       string        `json:"home"`
	Arch       string        `json:"arch"`
	Accel      string        `json:"accel"`
	AccelWhy   string        `json:"accel_reason,omitempty"`
	Policy     bool          `json:"policy"`
	Principal  string        `json:"principal"`
	Roles      []string      `json:"roles"`
	Tasks      map[State]int `json:"tasks"`
	Proposals  int           `json:"proposals"` // that wait for a person
	Memory     units.Size    `json:"memory"`
	MemoryUsed units.Size    `json:"memory_used"`
	Disk       Disk          `json:"disk"`
	Standby    bool          `json:"standby,omitempty"` // a warmed VM waits for the next task
	Fleet      *Link         `json:"fleet,omitempty"`
	Problems   []string      `json:"problems"`
}

// Disk is where a node's space budget stands, in bytes.
type Disk struct {
	Free     int64 `json:"free"`
	Log      int64 `json:"log"` // the database, which is mostly the audit log
	LogShare int64 `json:"log_share"`
}

// Error is the body of every failed call.
type Error struct {
	Message string `json:"error"`
	Code    string `json:"code,omitempty"`
	Status  int    `json:"-"` // as a client got it; 0 within a stream
}

func (e *Error) Error() string { return e.Message }

// NoImage is the Code of a task whose image the node lacks.
const NoImage = "no_image"

// ErrorTrailer carries the failure of a reply that had already begun.
const ErrorTrailer = "Hutch-Error"

// LeftOut starts the failure of a copy that is whole but for entries that could reach outside its folder.
const LeftOut = "some entries were left out: "

// DroppedNote explains a task that is Dropped.
const DroppedNote = "its log and outputs were dropped for want of space on the node, before the hub had them"

// Refusal is a line that would have allowed a refused request.
type Refusal struct {
	Grant  grant.Rule  `json:"grant"`
	OrRead *grant.Rule `json:"or_read,omitempty"` // in its place, if the POST changes nothing
	Policy bool        `json:"policy,omitempty"`  // it is the node's policy that lacks it
}

// HostSettings says how the node reaches a host.
type HostSettings struct {
	Address   string `json:"address,omitempty"`    // host or host:port; empty resolves the name itself
	CA        string `json:"ca,omitempty"`         // a PEM file, relative to hutch.yaml
	Pin       string `json:"pin,omitempty"`        // once loaded, "sha256:" and lower-case hex
	PlainHTTP bool   `json:"plain_http,omitempty"` // a secret may go without TLS

	Roots *x509.CertPool `json:"-"` // the certificates in CA
}

// Sandboxes is what hutch mcp hands to its helper: the task that each sandbox is a copy of.
type Sandboxes struct {
	Submission
	Most    int    `json:"most"`
	Binary  string `json:"binary"` // hutch itself, which can start a node
	Version string `json:"version"`
}
