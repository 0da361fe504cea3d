package api

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// The kinds of NodeEvent.
const (
	EventTask     = "task"     // it has ended
	EventProposal = "proposal" // it is new, or has a new state or revision
	EventProblems = "problems" // the node's list has changed
	EventOnline   = "online"
	EventOffline  = "offline"
	EventJoined   = "joined"
	EventLeft     = "left" // it was revoked or replaced
	EventGap      = "gap"  // events are missing here; no filter leaves it out

	// EventFailure is only for filters. It picks the events of tasks that have failed.
	EventFailure = "failure"
)

// LocalEventKinds are those that a node can tell of itself, and EventKinds all that a filter can name.
var (
	LocalEventKinds = []string{EventTask, EventFailure, EventProposal, EventProblems}
	EventKinds      = append(slices.Clip(LocalEventKinds), EventOnline, EventOffline, EventJoined, EventLeft)
)

// CursorGone is the Code of a cursor from which the events cannot go on without a gap.
const CursorGone = "cursor_gone"

// NodeEvent is something that has happened on a node, or to it.
type NodeEvent struct {
	Cursor  string    `json:"cursor"`
	Time    time.Time `json:"time"` // when it was stored
	Kind    string    `json:"kind"`
	Node    string    `json:"node,omitempty"`
	Address string    `json:"address,omitempty"` // of the node, on a hub

	Task     *Task          `json:"task,omitempty"`
	Proposal *BriefProposal `json:"proposal,omitempty"`
	Problems []string       `json:"problems,omitzero"` // all that the node has now
	Reason   string         `json:"reason,omitempty"`
	Skipped  int            `json:"skipped,omitempty"` // earlier changes that came too fast to have events of their own
}

// BriefProposal is enough of a Proposal to tell it from others, and too little to decide on.
type BriefProposal struct {
	ID       string        `json:"id"`
	Task     string        `json:"task"`
	TaskName string        `json:"task_name"`
	State    ProposalState `json:"state"`
	Revision int           `json:"revision"`
	Method   string        `json:"method"`
	URL      string        `json:"url"`
	Status   int           `json:"status,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Expires  time.Time     `json:"expires"`
}

// Brief cuts the proposal down for an event.
func (p *Proposal) Brief() *BriefProposal {
	const longest = 2048
	return &BriefProposal{p.ID, p.Task, p.TaskName, p.State, p.Revision, p.Method, text.Clip(p.URL, longest), p.Status, text.Clip(p.Reason, longest), p.Expires}
}

// IsOf reports whether a filter of these kinds lets the event through.
func (e *NodeEvent) IsOf(kinds []string) bool {
	failed := e.Task != nil && e.Task.State == Failed
	return e.Kind == EventGap || slices.Contains(kinds, e.Kind) || failed && slices.Contains(kinds, EventFailure)
}

// Detail is a short line for people. It has a task's own words, made harmless.
func (e *NodeEvent) Detail() string {
	const longest = 300
	var parts []string
	add := func(part string) {
		if part = strings.TrimSpace(part); part != "" {
			parts = append(parts, text.Line(text.Clip(part, longest)))
		}
	}
	if t := e.Task; t != nil {
		outcome := string(t.State)
		if t.State == Failed && t.ExitCode != nil {
			outcome += fmt.Sprint(" with exit code ", *t.ExitCode)
		}
		add(t.Name + " " + t.ID + " " + outcome)
		add(t.Reason)
		add(string(t.Result))
		add(t.ResultError)
	}
	if p := e.Proposal; p != nil {
		add(fmt.Sprintf("%s is %s: %s %s", p.ID, p.State, p.Method, p.URL))
		add(p.Reason)
	}
	for _, problem := range e.Problems {
		add(problem)
	}
	if e.Kind == EventProblems && len(e.Problems) == 0 {
		add("none")
	}
	add(e.Reason)
	if e.Skipped > 0 {
		add(fmt.Sprint("earlier changes left out: ", e.Skipped))
	}
	return strings.Join(parts, "; ")
}
