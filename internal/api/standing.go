package api

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
)

// MaxStandingTime is the longest that a standing decision can hold.
const MaxStandingTime = units.Duration(7 * 24 * time.Hour)

// MaxStandingURL is how much of its URL a standing decision shows. The digest covers all of it.
const MaxStandingURL = 500

// IdenticalWrites names the writes that a standing decision covers. It is the same on every node.
type IdenticalWrites struct {
	Owner    string `json:"owner"`
	TaskName string `json:"task_name,omitempty"`
	Root     string `json:"root,omitempty"` // as in Proposal
	Task     string `json:"task,omitempty"` // the id of a task that has neither a name nor a parent
	Method   string `json:"method"`
	URL      string `json:"url"`
	Digest   string `json:"digest"`
}

// Identical names the writes that are identical to the proposal's, and come from the same owner and task name.
func (p *Proposal) Identical() IdenticalWrites {
	w := IdenticalWrites{Owner: p.Owner, TaskName: p.TaskName, Root: p.Root, Method: p.Method, URL: text.Clip(p.URL, MaxStandingURL), Digest: p.Digest}
	if p.TaskName == "" && p.Root == "" {
		w.Task = p.Task
	}
	return w
}

// Key is a digest of all its fields.
func (w IdenticalWrites) Key() string {
	encoded, _ := json.Marshal([]string{w.Owner, w.TaskName, w.Root, w.Task, w.Method, w.URL, w.Digest})
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// StandingID is the id of one person's standing decision on these writes, on whichever node holds it.
func (w IdenticalWrites) StandingID(verdict Verdict, principal string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(w.Key()+"/"+string(verdict)+"/"+principal)))
}

// Standing is one person's approval or denial of identical writes, for a time.
type Standing struct {
	ID      string  `json:"id"`
	Node    string  `json:"node"`
	Verdict Verdict `json:"verdict"`
	By      string  `json:"by"`
	Reason  string  `json:"reason,omitempty"`
	IdenticalWrites
	// Proposal is the one that the person looked at, if that was on this node.
	Proposal string `json:"proposal,omitempty"`

	Created time.Time      `json:"created"` // by the node's clock
	For     units.Duration `json:"for"`
	Left    units.Duration `json:"left"`
	Used    int            `json:"used"` // how many other proposals it has voted on
	// Suspended says why it does not count just now.
	Suspended string `json:"suspended,omitempty"`
}

// StandingVote ties a proposal to a standing decision.
type StandingVote struct {
	ID string `json:"id"`
	By string `json:"by"`
	// For is set if the standing decision was made on this proposal. The vote is then the person's own, and outlasts it.
	For units.Duration `json:"for,omitempty"`
	// Also counts, with For, the other waiting proposals that it voted on at once.
	Also int `json:"also,omitempty"`
}

// SignedDecision is a Decision as it is sent through a fleet.
type SignedDecision struct {
	Decision
	// Until goes with For. It is the end by the signer's clock, so that no delay moves it.
	Until time.Time `json:"until,omitzero"`
}

// NewStanding gives a node of a fleet a standing decision on writes that were proposed on another.
type NewStanding struct {
	IdenticalWrites
	Verdict Verdict        `json:"verdict"`
	Reason  string         `json:"reason,omitempty"`
	For     units.Duration `json:"for"`
	Until   time.Time      `json:"until"` // as in SignedDecision
	// Shown is the ShownHash of the proposal that the person saw. An approval covers only proposals with the same.
	Shown string `json:"shown"`
	// Labels, each KEY=VALUE, are those that the node must have.
	Labels []string `json:"labels,omitempty"`
}

// ShownHash is a digest of the request and preview as a person sees them. With it, a stolen node that shows
// one write under the digest of another gains no approval of that on other nodes.
func (p *Proposal) ShownHash() string {
	hash := sha256.New()
	add := func(field string) { fmt.Fprintf(hash, "%q\n", string([]rune(field))) } // as it is after a trip through JSON
	for _, field := range []string{p.Method, p.URL, p.Secret, p.Preview} {
		add(field)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		for _, value := range p.Header[name] {
			add(name + ": " + value)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// CheckStandingTime refuses a time that no standing decision can have.
func CheckStandingTime(length units.Duration) error {
	if length < units.Duration(time.Second) || length > MaxStandingTime {
		return errors.New("a standing decision holds for 1s to 7d (for longer, give the policy's line bounds with auto, or add a deny line)")
	}
	return nil
}

// CheckStanding says why a verdict on the proposal cannot cover other writes too, or returns nil.
func (p *Proposal) CheckStanding(verdict Verdict) error {
	switch {
	case verdict != Approve && verdict != Deny:
		return errors.New("only an approval or a denial can hold for a time")
	case p.Method == MethodPlan:
		return errors.New("it is a plan, and each plan is decided on its own (leave out --for)")
	case p.Opaque && verdict == Approve:
		return errors.New("it is a connection, whose content nobody sees, so no other is known to be identical (leave out --for)")
	case p.Owner == "":
		return errors.New("a version of hutch without standing decisions proposed it (leave out --for, or upgrade the node and wait for the next)")
	}
	return nil
}
