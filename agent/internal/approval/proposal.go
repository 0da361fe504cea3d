// Package approval keeps writes until people decide on them, and sends each at most once.
package approval

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/agent/internal/audit"
	"github.com/hutch/hutch/internal/durable"
)

// State is where a proposal stands.
type State string

// The states of a proposal.
const (
	Pending   State = "pending"
	Stale     State = "stale" // its effect changed after it was approved, so it asks again
	Approved  State = "approved"
	Sent      State = "sent"
	Denied    State = "denied"
	Withdrawn State = "withdrawn"
	Expired   State = "expired"
	Unknown   State = "unknown" // it may have been sent; a person settles that
)

// Asks reports whether the proposal waits for a vote.
func (s State) Asks() bool { return s == Pending || s == Stale }

// Unsent reports whether it has not been sent and still could be.
func (s State) Unsent() bool { return s.Asks() || s == Approved }

// Abandoned reports whether it was not sent and never will be, so that its body is of no more use.
func (s State) Abandoned() bool { return s == Denied || s == Withdrawn || s == Expired }

// Proposal is a write as people see it.
type Proposal struct {
	ID       string `json:"id"`
	Task     string `json:"task"`
	TaskName string `json:"task_name"`
	Node     string `json:"node"`
	State    State  `json:"state"`
	Revision int    `json:"revision"`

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
	// AlreadySent is the latest of what the task sent, if it has been taken back since.
	AlreadySent []EarlierWrite `json:"already_sent,omitempty"`
	MayRepeat   bool           `json:"may_repeat,omitempty"`
	// Attachments are the task's own word, which nothing has checked. They are not sent.
	Attachments []Attachment `json:"attachments,omitempty"`

	Approvers int       `json:"approvers"`
	Votes     []string  `json:"votes,omitempty"`
	Created   time.Time `json:"created"`
	Expires   time.Time `json:"expires"`          // by the clock at its creation
	Reason    string    `json:"reason,omitempty"` // why it stands as it does
	Status    int       `json:"status,omitempty"` // of the upstream's reply

	// StrictExpiry is set under a grant's own expire: it is sent only while it is known to be young enough.
	StrictExpiry bool `json:"strict_expiry,omitempty"`
	// Supersede has the keys under which a newer proposal withdraws this one.
	Supersede []string `json:"supersede,omitempty"`
}

// Attachment is a file that a task has put before its approvers.
type Attachment struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	Digest string `json:"digest"` // SHA-256, in hex
	From   string `json:"from"`   // always "task"
}

// EarlierWrite is a write that went out, or may have.
type EarlierWrite struct {
	ID     string `json:"id"`
	Method string `json:"method"`
	URL    string `json:"url"`
	State  State  `json:"state"`
	Status int    `json:"status,omitempty"`
}

// Entry is a proposal with what only the node needs.
type Entry struct {
	Proposal
	Number     uint64 `json:"number"`
	Occurrence int    `json:"occurrence"` // how many identical writes the task had been answered
	Attempt    int    `json:"life"`       // how often the task had been taken back
	Effect     string `json:"effect,omitempty"`
	// Born is the node's running time at its creation.
	Born time.Duration `json:"born"`
	Made Moment        `json:"made,omitzero"`
	// Slots are its supersede keys, each with the tasks that share it. One unsent proposal holds each.
	Slots []string `json:"slots,omitempty"`
	// Sending is the intent to send. Found after a restart, it means Unknown.
	Sending bool   `json:"sending,omitempty"`
	Reply   *Reply `json:"reply,omitempty"`
}

// Reply is the head of what the upstream answered. Its body is in a file.
type Reply struct {
	Header   http.Header      `json:"headers"`
	Trailer  http.Header      `json:"trailers,omitempty"`
	Whole    bool             `json:"whole"`              // the file has all of the body
	Checksum durable.Checksum `json:"checksum,omitempty"` // of that file, once it is whole
	// Noted is the node's running time when this was stored.
	Noted time.Duration `json:"noted"`
}

// Lifetime is how long after its creation the proposal expires.
func (p *Proposal) Lifetime() time.Duration { return p.Expires.Sub(p.Created) }

// Revised reports whether it asks again because it is no longer what an approver saw.
func (p *Proposal) Revised() bool { return p.State.Asks() && p.Revision > 1 }

// Ready reports whether a client that waits for the proposal can go on.
func (e *Entry) Ready() bool { return !e.State.Unsent() || e.Opaque && e.State == Approved }

// WentOut reports whether the upstream has, or may have, or is about to have the write.
func (e *Entry) WentOut() bool { return e.State == Sent || e.State == Unknown || e.State == Approved }

// EarlierWrite is the entry as a later proposal shows it.
func (e *Entry) EarlierWrite() EarlierWrite {
	return EarlierWrite{e.ID, e.Method, e.URL, e.State, e.Status}
}

// SetPreview sets what the approver sees, and the effect that must still hold when it is sent.
func (e *Entry) SetPreview(text, effect string) {
	e.Preview, e.PreviewHash, e.Effect = text, fmt.Sprintf("%x", sha256.Sum256([]byte(text))), effect
}

// Digest identifies a write by all that is sent.
func Digest(method, url string, header http.Header, secretName string, bodySHA256 []byte) string {
	// As bytes, since JSON would make one text of all that are not UTF-8.
	headers := map[string][][]byte{}
	for name, values := range header {
		for _, value := range values {
			headers[name] = append(headers[name], []byte(value))
		}
	}
	encoded, _ := json.Marshal([]any{method, url, headers, secretName, bodySHA256})
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

var errChanged = errors.New("it no longer has the digest that was approved")

// check notices a request that has been damaged on disk.
func (e *Entry) check(body io.ReaderAt) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(body, 0, e.BodySize)); err != nil {
		return err
	}
	if Digest(e.Method, e.URL, e.Header, e.Secret, hash.Sum(nil)) != e.Digest {
		return errChanged
	}
	return nil
}

func (e *Entry) record(kind audit.Kind) audit.Record {
	return audit.Record{
		Kind: kind, Task: e.Task, Proposal: e.ID, Method: e.Method, URL: e.URL,
		Upgrade: e.Header.Get("Upgrade"), Digest: e.Digest, State: string(e.State), Status: e.Status, Detail: e.Reason,
	}
}
