// Package approval keeps writes until people decide on them, and sends each at most once.
package approval

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/grant"
)

// Entry is a proposal as it is stored: what people see, and the fields that only the node needs.
type Entry struct {
	api.Proposal
	Number     uint64 `json:"number"`
	Occurrence int    `json:"occurrence"` // how many identical writes of the task had been answered before it
	Attempt    int    `json:"life"`       // how often the task had been taken back to an earlier state
	Effect     string `json:"effect,omitempty"`
	// PersonOnly is set for a write that nothing approves in advance, such as one that may repeat another.
	PersonOnly  bool        `json:"person_only,omitempty"`
	PlanEffects PlanEffects `json:"plan_effects,omitempty"`
	// AutoLimits are those that it counts against when it is sent, if auto has approved it.
	AutoLimits []grant.Limit `json:"auto_limits,omitempty"`
	// CreatedRunning is the node's running time at its creation. With CreatedMoment, it gives an age without the date.
	CreatedRunning time.Duration `json:"born"`
	CreatedMoment  Moment        `json:"made,omitzero"`
	// ScopedKeys are its supersede keys, each prefixed with the scope of the tasks that share it. One unsent proposal holds each.
	ScopedKeys []string `json:"slots,omitempty"`
	Reply      *Reply   `json:"reply,omitempty"`
}

// Reply is the head of what the upstream answered. Its body is in a file.
type Reply struct {
	Header   http.Header      `json:"headers"`
	Trailer  http.Header      `json:"trailers,omitempty"`
	Whole    bool             `json:"whole"`              // the file has all of the body
	Checksum durable.Checksum `json:"checksum,omitempty"` // of that file, once it is whole
	// StoredAt is the node's running time when this was stored.
	StoredAt time.Duration `json:"noted"`
}

// Ready reports whether a client that waits for the proposal can go on.
func (e *Entry) Ready() bool { return !e.State.Unsent() || e.Opaque && e.State == api.Approved }

// WentOut reports whether the upstream has, or may have, or is about to have the write.
func (e *Entry) WentOut() bool {
	return e.State == api.Sent || e.State == api.Unknown || e.State == api.Approved || e.started()
}

// SetPreview sets what the approver sees, and the effect that must still hold when it is sent.
func (e *Entry) SetPreview(text, effect string) {
	e.Preview, e.PreviewHash, e.Effect = text, fmt.Sprintf("%x", sha256.Sum256([]byte(text))), effect
}

var errChanged = errors.New("it no longer has the digest that was approved")

// check returns errChanged if the stored request has been damaged on disk.
func (e *Entry) check(body io.ReaderAt) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(body, 0, e.BodySize)); err != nil {
		return err
	}
	if api.WriteDigest(e.Method, e.URL, e.Header, e.Secret, hash.Sum(nil)) != e.Digest {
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
