// Package plan holds the writes of a rehearsed step, and shows their effects to the step's later reads.
package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/preview"
	"github.com/hutch/hutch/internal/units"
)

// The limits of one plan.
const (
	MaxWrites = 250
	// MaxSize bounds the requests with their dry runs' results, which the node holds in memory.
	MaxSize = 16 * units.MiB
	maxURLs = 48 * units.KiB // each approver is sent them all
)

// Draft is the state of a rehearsal. A checkpoint keeps it. A copy shares nothing that is later changed.
type Draft struct {
	Step   string  `json:"step"`
	Writes []Write `json:"writes,omitempty"`
	// Proposal is set once Writes have been proposed, and until the outcome has been noted here.
	Proposal string `json:"proposal,omitempty"`
	// Closers are the writes that have closed a plan, each until its client has had the outcome.
	Closers []Closer `json:"closers,omitempty"`
	// Done counts the writes of the step's earlier plans.
	Done int `json:"done,omitempty"`
	// Final is set once the step has ended.
	Final bool `json:"final,omitempty"`
	// Failure is why the step fails. Nothing more is then rehearsed or sent.
	Failure string `json:"failure,omitempty"`
	// Inherited is set in a fork, if its parent holds these writes too.
	Inherited bool `json:"inherited,omitempty"`
}

// Closer ties a write that has no dry run to the plan that holds it.
type Closer struct {
	Digest   string `json:"digest"`
	Proposal string `json:"proposal"`
}

// Write is a request with its dry run.
type Write struct {
	Head
	Body   []byte         `json:"body"`
	Asked  uint64         `json:"asked"` // the guest's id for the request
	DryRun preview.DryRun `json:"dry_run"`
}

// Request returns the write as it is sent.
func (w Write) Request() Request {
	return Request{w.Head, io.NewSectionReader(bytes.NewReader(w.Body), 0, w.Size)}
}

func (w Write) size() int {
	size := len(w.URL) + len(w.Body) + len(w.DryRun.Text) + len(w.DryRun.Answer.Body)
	for _, header := range []http.Header{w.Header, w.DryRun.Answer.Header} {
		for name, values := range header {
			size += len(name) + len(strings.Join(values, ","))
		}
	}
	if o := w.DryRun.Object; o != nil && !bytes.Equal(o.Content, w.DryRun.Answer.Body) {
		size += len(o.Content)
	}
	return size
}

// Over reports whether the step has ended and all its writes are done.
func (d Draft) Over() bool { return d.Final && d.Failure == "" && len(d.Writes) == 0 }

// Idle reports whether no write changes anything at all.
func (d Draft) Idle() bool {
	return !slices.ContainsFunc(d.Writes, func(w Write) bool { return !w.DryRun.Idle })
}

// With returns the draft with one more write, or an error if that is past a limit.
func (d Draft) With(w Write) (Draft, error) {
	d.Writes = append(slices.Clip(d.Writes), w)
	var size, urls units.Size
	for _, w := range d.Writes {
		size, urls = size+units.Size(w.size()), urls+units.Size(len(w.URL))
	}
	if len(d.Writes) > MaxWrites || size > MaxSize || urls > maxURLs {
		return d, fmt.Errorf("a plan can hold %d writes, of %v with their answers and %v of URLs (split the step)", MaxWrites, MaxSize, maxURLs)
	}
	return d, nil
}

// ClosedBy returns the proposal of the plan that a write has closed, or "".
func (d Draft) ClosedBy(digest string) string {
	for _, c := range d.Closers {
		if c.Digest == digest {
			return c.Proposal
		}
	}
	return ""
}

// WithCloser returns the draft with one more closer. Only the latest are kept.
func (d Draft) WithCloser(c Closer) Draft {
	const maxClosers = 1024
	d.Closers = append(slices.Clip(d.Closers), c)
	d.Closers = d.Closers[max(0, len(d.Closers)-maxClosers):]
	return d
}

// WithoutCloser returns the draft in which the write that closed a plan counts as a new one if it comes again.
func (d Draft) WithoutCloser(proposal string) Draft {
	d.Closers = slices.DeleteFunc(slices.Clone(d.Closers), func(c Closer) bool { return c.Proposal == proposal })
	return d
}

// Failed returns the draft of a step that fails for a reason.
func (d Draft) Failed(why string) Draft {
	if d.Done > 0 {
		why += fmt.Sprintf(" (writes that the step's earlier plans have done for real: %d)", d.Done)
	}
	d.Writes, d.Proposal, d.Failure = nil, "", cmp.Or(d.Failure, why)
	return d
}

// Forked returns the draft that a fork starts with. It has its parent's writes, and none of its proposals.
func (d Draft) Forked() Draft {
	d.Inherited = len(d.Writes) > 0 || d.Proposal != ""
	d.Proposal, d.Closers = "", nil
	return d
}

// Rehearser returns one that builds on the draft's writes.
func (d Draft) Rehearser() *preview.Rehearser {
	r := preview.NewRehearser()
	for _, w := range d.Writes {
		r.Accept(w.DryRun)
	}
	return r
}
