package api

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/hutch/hutch/internal/units"
)

// ProposalState is where a proposal stands.
type ProposalState string

// The states of a proposal.
const (
	Pending   ProposalState = "pending"
	Stale     ProposalState = "stale" // its effect changed after it was approved, so it asks again
	Approved  ProposalState = "approved"
	Sent      ProposalState = "sent"
	Denied    ProposalState = "denied"
	Withdrawn ProposalState = "withdrawn"
	Expired   ProposalState = "expired"
	Unknown   ProposalState = "unknown" // it may have been sent; a person settles that
)

// Asks reports whether the proposal waits for a vote.
func (s ProposalState) Asks() bool { return s == Pending || s == Stale }

// Unsent reports whether it has not been sent and still could be.
func (s ProposalState) Unsent() bool { return s.Asks() || s == Approved }

// Abandoned reports whether it was not sent and never will be, so that its body is of no more use.
func (s ProposalState) Abandoned() bool { return s == Denied || s == Withdrawn || s == Expired }

// Proposal is a write as people see it.
type Proposal struct {
	ID       string        `json:"id"`
	Task     string        `json:"task"`
	TaskName string        `json:"task_name"`
	Node     string        `json:"node"`
	State    ProposalState `json:"state"`
	Revision int           `json:"revision"`
	// Owner is the task's. Root is set for a child task: the name, or else the id, of the task at the top of its tree.
	Owner string `json:"owner,omitempty"`
	Root  string `json:"root,omitempty"`

	Method   string      `json:"method"`
	URL      string      `json:"url"`
	Header   http.Header `json:"headers"`
	BodySize int64       `json:"body_size"`
	Secret   string      `json:"secret,omitempty"` // its name
	Digest   string      `json:"digest"`
	Opaque   bool        `json:"opaque,omitempty"` // approval covers one connection, unseen
	Rule     string      `json:"rule"`

	Preview     string `json:"preview"`
	PreviewHash string `json:"preview_hash"`
	// Plan lists the requests, in the order in which they are sent, if Method is MethodPlan.
	Plan []PlannedWrite `json:"plan,omitempty"`
	// AlreadySent lists the task's latest approved writes, if it has been rewound or forked since.
	AlreadySent []EarlierWrite `json:"already_sent,omitempty"`
	MayRepeat   bool           `json:"may_repeat,omitempty"`
	// Attachments are files from the task, which nothing has checked. They are not sent.
	Attachments []Attachment `json:"attachments,omitempty"`

	Approvers int       `json:"approvers"`
	Votes     []string  `json:"votes,omitempty"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`          // by the clock at its creation
	Reason    string    `json:"reason,omitempty"` // why it stands as it does
	Status    int       `json:"status,omitempty"` // of the upstream's reply
	// Sending is set on an Approved one from just before its first byte goes out until the answer comes. It can no longer be denied.
	// It is stored, and if a restart finds it set, the proposal becomes Unknown.
	Sending bool `json:"sending,omitempty"`

	// ApprovedBy is set if it was approved in advance, and not by Votes.
	ApprovedBy *Advance `json:"approved_by,omitempty"`
	// Missed says which bound of the policy's auto the write is outside, so that a person is asked.
	Missed string `json:"missed,omitempty"`
	// Standing lists the standing decisions that have voted on it, or were made on it.
	Standing []StandingVote `json:"standing,omitempty"`
	// StrictExpiry is set under a grant's own expire: it is sent only while it is known to be young enough.
	StrictExpiry bool `json:"strict_expiry,omitempty"`
	// Supersede has the keys under which a newer proposal withdraws this one.
	Supersede []string `json:"supersede,omitempty"`
	// FirstAsked is set if it superseded an identical proposal that nobody had answered. It is the id of the first of those.
	FirstAsked string `json:"first_asked,omitempty"`

	// Decisions are those that have passed through a fleet's hub, oldest first. They are the hub's word, and not the node's.
	Decisions []RelayedDecision `json:"decisions,omitempty"`
}

// RelayedDecision is a decision that was sent through a hub, and what has come of it.
type RelayedDecision struct {
	Command string  `json:"command"` // its id
	By      string  `json:"by"`      // the name of the key that signed it
	Verdict Verdict `json:"verdict"`
	State   string  `json:"state"` // that of the command
	Reason  string  `json:"reason,omitempty"`
}

// Waits reports whether its node has yet to answer.
func (d RelayedDecision) Waits() bool { return d.State == "waiting" }

// Attachment is a file that a task shows to its approvers.
type Attachment struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	Digest string `json:"digest"` // SHA-256, in hex
	From   string `json:"from"`   // always "task"
}

// Lifetime is how long after its creation the proposal expires.
func (p *Proposal) Lifetime() time.Duration { return p.Expires.Sub(p.Created) }

// Revised reports whether it asks again because it is no longer what an approver saw.
func (p *Proposal) Revised() bool { return p.State.Asks() && p.Revision > 1 }

// Verdict is what a person decides about a proposal.
type Verdict string

// Approve and Deny are for a proposal that is unsent; the others settle one that is Unknown.
const (
	Approve    Verdict = "approve"
	Deny       Verdict = "deny"
	WasSent    Verdict = "was-sent"
	WasNotSent Verdict = "was-not-sent"
)

// Decision names exactly what its maker saw.
type Decision struct {
	Node        string  `json:"node"`
	Proposal    string  `json:"proposal"`
	Revision    int     `json:"revision"`
	Digest      string  `json:"digest"`
	PreviewHash string  `json:"preview_hash"`
	Verdict     Verdict `json:"verdict"`
	Reason      string  `json:"reason,omitempty"` // the task gets to read a denial's
	// For makes an approval or a denial cover identical writes for that long.
	For units.Duration `json:"for,omitempty"`
}

// Decide makes a decision on the proposal as it stands now.
func (p *Proposal) Decide(verdict Verdict, reason string) Decision {
	return Decision{Node: p.Node, Proposal: p.ID, Revision: p.Revision, Digest: p.Digest, PreviewHash: p.PreviewHash, Verdict: verdict, Reason: reason}
}

// WriteDigest identifies a write by all that is sent.
func WriteDigest(method, url string, header http.Header, secretName string, bodySHA256 []byte) string {
	// Values are hashed as bytes. As strings, JSON would turn every byte that is not UTF-8 into the same character.
	headers := map[string][][]byte{}
	for name, values := range header {
		for _, value := range values {
			headers[name] = append(headers[name], []byte(value))
		}
	}
	encoded, _ := json.Marshal([]any{method, url, headers, secretName, bodySHA256})
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}
