// Package audit keeps the node's append-only log, as a Merkle tree with a signed head,
// and runs the database's transactions so that each change is stored with its record.
package audit

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/hutch/hutch/internal/text"
)

// Record is one entry. Its JSON, exactly as stored, is a leaf of the tree.
type Record struct {
	Seq  uint64    `json:"seq"`  // from 1; this is the order, whatever the clock says
	Time time.Time `json:"time"` // in UTC
	Task string    `json:"task"`
	Kind Kind      `json:"kind"`

	Method  string `json:"method,omitempty"`
	URL     string `json:"url,omitempty"`
	Verdict string `json:"verdict,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Status  int    `json:"status,omitempty"`
	Secret  string `json:"secret,omitempty"` // its name
	Upgrade string `json:"upgrade,omitempty"`
	Blanked bool   `json:"blanked,omitempty"` // a secret was taken out of the reply
	// RefusedBy is empty for a refusal that was no verdict, such as for a limit.
	RefusedBy string `json:"refused_by,omitempty"`

	Request   uint64 `json:"request,omitempty"` // of a Reply: the seq of the record that it follows up
	Principal string `json:"principal,omitempty"`
	Proposal  string `json:"proposal,omitempty"`
	Message   string `json:"message,omitempty"`  // the id of a command from the fleet
	Standing  string `json:"standing,omitempty"` // the id of a standing decision
	Revision  int    `json:"revision,omitempty"`
	Digest    string `json:"digest,omitempty"`
	Preview   string `json:"preview_hash,omitempty"`
	State     string `json:"state,omitempty"`
	Image     string `json:"image,omitempty"`
	Accel     string `json:"accel,omitempty"`
	Sent      *int64 `json:"bytes_sent,omitempty"`
	Received  *int64 `json:"bytes_received,omitempty"`
	Input     int64  `json:"input_tokens,omitempty"`
	Output    int64  `json:"output_tokens,omitempty"`
	Detail    string `json:"detail,omitempty"`
}

// Begins reports whether it is the first record of its task, apart from its dispatch.
func (r Record) Begins() bool { return r.Kind == Task && r.Digest != "" }

// The values of RefusedBy.
const (
	ByGrants = "grants"
	ByPolicy = "policy"
)

// Kind says what a Record is about.
type Kind string

// The kinds of record.
const (
	Node       Kind = "node"       // it started or stopped
	Gap        Kind = "gap"        // a power cut may have lost the last reads; or damage, or want of space, has lost something
	Config     Kind = "config"     // a change to hosts, secrets, images or a task's grants
	Task       Kind = "task"       // a change of its state
	Exec       Kind = "exec"       // a person ran something in it, or copied files
	Request    Kind = "request"    // a verdict; for a write, the proposal
	Reply      Kind = "reply"      // what came of a request after its record: its status, that it was blanked, or why it was cut off
	Preview    Kind = "preview"    // a request made to show a write
	Decision   Kind = "decision"   // a person's vote
	Standing   Kind = "standing"   // a standing approval or denial began, expired or was removed
	Proposal   Kind = "proposal"   // it expired, turned stale, was withdrawn or settled
	Send       Kind = "send"       // the intent to send a write
	Write      Kind = "write"      // what came of that
	Replay     Kind = "replay"     // an earlier write's reply was given in place of sending it again
	Connection Kind = "connection" // an opaque connection ended
	Fleet      Kind = "fleet"      // the node joined or left one, obeyed or refused a command, or ignored messages
	Schedule   Kind = "schedule"   // it was installed, replaced or removed, or a turn was skipped or failed
	Source     Kind = "source"     // a task got a copy of a source
	State      Kind = "state"      // what became of a task's /state
	Infer      Kind = "infer"      // a call or refusal: Method is the operation, URL the model's name, Digest its file's, and Accel the provider
	Power      Kind = "power"      // a decision of the governor began or ended, or its limits changed
	Attach     Kind = "attach"     // a task put a file before its approvers
	Child      Kind = "child"      // the task started another, or was given the one that it had started before
	Statement  Kind = "statement"  // one of an approved transaction's, as it is run
	Upload     Kind = "upload"     // a step of a multipart upload, which the node holds
	Tokens     Kind = "tokens"     // what a call to a provider's model took
	Login      Kind = "login"      // the node asked for an OAuth2 token
	Self       Kind = "self"       // any other request to self.hutch, and each one that was refused
)

const (
	maxField = 8 << 10 // so that any record fits a message to the hub
	// maxRefusedField is short because any task, even one with no grants, can cause any number of refusals.
	maxRefusedField = 512
)

// stamp dates a record, bounds it and charges it to its task.
func (l *DB) stamp(r Record) Record {
	const overhead = 300 // the other fields, and its hashes in the tree
	r = shortened(r)
	r.Time = time.Now().UTC()
	if watcher := l.watcher.Load(); watcher != nil && r.Task != "" {
		watcher.Recorded(r.Task, int64(overhead+len(r.URL)+len(r.Rule)+len(r.Detail)))
	}
	return r
}

func shortened(r Record) Record {
	urlLimit, limit := 2*maxField, maxField
	if r.Verdict == "deny" && r.Proposal == "" {
		urlLimit, limit = maxRefusedField, maxRefusedField
	}
	r.URL, r.Rule, r.Detail, r.Upgrade = cut(r.URL, urlLimit), cut(r.Rule, limit), cut(r.Detail, limit), cut(r.Upgrade, maxRefusedField)
	return r
}

// cut keeps the start of a long field, and adds the length and hash of the whole.
func cut(field string, limit int) string {
	if len(field) <= limit {
		return field
	}
	return fmt.Sprintf("%s (%d bytes, sha256:%x)", text.Clip(field, limit), len(field), sha256.Sum256([]byte(field)))
}
