// Package console is the web console: the same pages for a lone node and for a hub.
package console

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/metrics"
	"github.com/hutch/hutch/internal/text"
)

// PageSize is the length of every list.
const PageSize = 50

// Backend is a node or a hub. Calls may overlap. What is missing is store.ErrNotFound.
type Backend interface {
	Place() Place
	// Changed returns channels that are closed at the next change to a proposal, and to a task.
	Changed() (proposals, tasks <-chan struct{})
	// StatusOf is the HTTP status for an error of one of these methods.
	StatusOf(error) int
	Health() error
	Measure(context.Context, *metrics.Page) error

	// Proposals are listed newest first, and may have only the first GistSource bytes of their previews.
	Proposals(Filter) (Page[api.Proposal], error)
	Proposal(Ref) (SignedProposal, error)
	// Body opens what a proposal would send or, given a name, one of its attachments.
	Body(proposal Ref, attachment string) (io.ReadCloser, error)

	Tasks(Filter) (Page[api.Task], error)
	Task(Ref) (Task, error)
	// Log emits a task's output, and the task once it has caught up. With follow it goes on until the task ends.
	Log(ctx context.Context, task Ref, follow bool, emit func(api.Event) error) error
	// Outputs opens a tar.
	Outputs(task Ref) (io.ReadCloser, error)

	Nodes(context.Context, Filter) (Page[Node], error)
	Node(ctx context.Context, name string) (Node, error)

	// Audit returns records newest first: of one node, or of all.
	Audit(node string, q audit.Query) (Page[Record], error)
	// Verification does not wait. With again, it starts to check anew.
	Verification(node string, again bool) (Verification, error)

	// Act returns an object. After a rewind that has "sent"; if the node has not yet answered, "queued" and "command".
	Act(context.Context, Person, Action) (any, error)
}

// Place says what the console shows: a lone node, which has only a name, or a hub.
type Place struct {
	Name      string `json:"name"`
	Fleet     string `json:"fleet,omitempty"`
	Admin     string `json:"admin,omitempty"`
	Operators []any  `json:"operators,omitempty"` // the browsers' entries in the list of keys
}

// Ref names a task or a proposal. A lone node ignores Node.
type Ref struct{ Node, ID string }

// Filter picks a page of a list.
type Filter struct {
	Node   string
	Task   string // for proposals
	Search string // for nodes
	All    bool   // also the settled proposals, or the ended tasks
	After  string // the Next of the page before
}

// Page is part of a list. It may be short, and still have a Next.
type Page[Item any] struct {
	Items []Item `json:"items"`
	Next  string `json:"next,omitempty"`
}

// SignedProposal is a proposal with, on a hub, the messages that trace it to the admin's key.
type SignedProposal struct {
	Proposal  api.Proposal `json:"proposal"`
	Signed    string       `json:"signed,omitempty"`
	Enrolment string       `json:"enrolment,omitempty"`
	Obstacle  string       `json:"obstacle,omitempty"` // why no browser can command its node
	// AsOf is the last contact with its node, if that is offline.
	AsOf time.Time `json:"as_of,omitzero"`
}

// Task is a task with the states that it can be taken back to.
type Task struct {
	Task        api.Task         `json:"task"`
	Checkpoints []api.Checkpoint `json:"checkpoints"`
	Version     string           `json:"version"`            // changes when some of its log is discarded
	Withheld    string           `json:"withheld,omitempty"` // why its log and outputs cannot be had here

	// These are a hub's.
	Enrolment   string `json:"enrolment,omitempty"` // of its node
	NodeState   string `json:"node_state,omitempty"`
	NodeAddress string `json:"node_address,omitempty"` // if another board has taken the node's name
	Obstacle    string `json:"obstacle,omitempty"`     // why no browser can command its node
	LogDue      bool   `json:"log_due,omitempty"`      // it has ended, and the end of its log has not arrived
	OutputsDue  int64  `json:"outputs_due,omitempty"`  // bytes that have not arrived
}

// Node is how a node was last known to be.
type Node struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	State       string            `json:"state"` // online, offline, revoked or replaced
	LastContact time.Time         `json:"last_contact,omitzero"`
	Backlog     int64             `json:"backlog"`  // audit records that the hub lacks
	Commands    int               `json:"commands"` // that wait at the hub
	Version     string            `json:"version"`
	Accel       string            `json:"accel"`
	Tasks       map[api.State]int `json:"tasks"`
	Proposals   int               `json:"proposals"`
	Problems    []string          `json:"problems"`
	Notes       []string          `json:"notes,omitempty"` // of alarms that were acknowledged
	Power       api.Power         `json:"power"`
	Deployments []Deployed        `json:"deployments,omitempty"` // left out of lists

	// These are only for the metrics.
	Failing  int      `json:"-"` // schedules
	DiskFree *float64 `json:"-"` // bytes

	// These are a hub's.
	OfflineSince time.Time `json:"offline_since,omitzero"`
	NoBroker     bool      `json:"no_broker,omitempty"`
	Measured     time.Time `json:"watts_at,omitzero"`
	Address      string    `json:"address,omitempty"` // if another board has taken its name
	Wiped        bool      `json:"wiped,omitempty"`
}

// Record is an audit record of some node.
type Record struct {
	Node string `json:"node"`
	audit.Record
}

// Verification is how far a log is known to match its signed checkpoints.
type Verification struct {
	State    string    `json:"state"` // checking, verified or failed
	Records  int64     `json:"records"`
	Time     time.Time `json:"time,omitzero"`
	Key      string    `json:"key,omitempty"`
	Problems []string  `json:"problems,omitempty"`
	Notes    []string  `json:"notes,omitempty"` // of alarms that were acknowledged
}

// The states of a Verification.
const (
	Checking = "checking"
	Verified = "verified"
	Failed   = "failed"
)

// Action is what a person does. A hub takes only the signed form, and passes it on as it is.
type Action struct {
	Kind       string       `json:"kind"` // decide, rewind or cancel
	Decision   api.Decision `json:"decision"`
	Task       string       `json:"task"`
	Checkpoint string       `json:"checkpoint"`
	Skip       bool         `json:"skip"`
	Signed     string       `json:"signed"`
}

// Piped returns a reader of what write writes. It ends with the error of write.
func Piped(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(write(writer)) }()
	return reader
}

// ParsePosition reads the Next of a list that is kept by number.
func ParsePosition(after string) (uint64, error) {
	number, err := strconv.ParseUint(after, 10, 64)
	if err != nil && after != "" {
		return 0, httpapi.Errorf(http.StatusBadRequest, "there is no page %q", text.Clip(after, 64))
	}
	return number, nil
}

// FormatPosition is the reverse of ParsePosition.
func FormatPosition(number uint64) string {
	if number == 0 {
		return ""
	}
	return strconv.FormatUint(number, 10)
}

// NeedsPerson reports whether a proposal waits for a decision, or for someone to check whether it was sent.
func NeedsPerson(p api.Proposal) bool { return p.State.Asks() || p.State == api.Unknown }
