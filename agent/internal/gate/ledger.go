package gate

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/api"
)

// Ledger records which of its writes a VM has had answered. It is saved with each
// checkpoint, so that a rewound VM that repeats a write gets the proposal which it made before.
type Ledger struct {
	// Answered counts, by digest, the writes whose answer the VM was given.
	Answered map[string]int `json:"answered,omitempty"`
	// Asked lists the latest requests that became proposals. A restored VM repeats a waiting request under the same id.
	Asked []Asked `json:"asked,omitempty"`
}

// Asked ties a guest's request id to its proposal.
type Asked struct {
	Request  uint64 `json:"request"`
	Proposal string `json:"proposal"`
}

const (
	maxAsked  = 1024
	maxWrites = 100_000 // different ones, per task
)

// digestKey is short to keep checkpoints small; a clash could only replay a task's own reply.
func digestKey(digest string) string { return digest[:24] }

func (l Ledger) clone() Ledger {
	answered := map[string]int{}
	maps.Copy(answered, l.Answered)
	return Ledger{answered, slices.Clone(l.Asked)}
}

// Forked is the ledger that a fork starts with. It has its parent's requests, and none of their proposals.
func (l Ledger) Forked() (fork Ledger) {
	for _, asked := range l.Asked {
		fork.Asked = append(fork.Asked, Asked{Request: asked.Request})
	}
	return fork
}

// Since returns those of a task's proposals that went out and that the ledger's VM has not been told of.
func (l Ledger) Since(entries []*approval.Entry) (since []api.EarlierWrite) {
	for _, e := range entries {
		if e.WentOut() && e.Occurrence >= l.Answered[digestKey(e.Digest)] {
			since = append(since, e.EarlierWrite())
		}
	}
	return since
}

// Ledger returns the session's ledger.
func (s *Session) Ledger() Ledger {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.clone()
}

func (s *Session) occurrence(digest string) (n int, allowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.Answered[digestKey(digest)], len(s.ledger.Answered) < maxWrites
}

// markAnswered makes the next identical write a new proposal.
func (s *Session) markAnswered(e *approval.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := digestKey(e.Digest)
	s.ledger.Answered[key] = max(s.ledger.Answered[key], e.Occurrence+1)
}

func (s *Session) noteAsked(request uint64, proposal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ledger.Asked) == maxAsked {
		// Drop the oldest request that no client still waits for.
		at := max(0, slices.IndexFunc(s.ledger.Asked, func(a Asked) bool {
			return !slices.ContainsFunc(s.waits, func(w *wait) bool { return w.proposal == a.Proposal })
		}))
		s.ledger.Asked = slices.Delete(s.ledger.Asked, at, at+1)
	}
	s.ledger.Asked = append(s.ledger.Asked, Asked{request, proposal})
}

func (s *Session) proposalFor(request uint64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, asked := range slices.Backward(s.ledger.Asked) {
		if asked.Request == request {
			return asked.Proposal
		}
	}
	return ""
}

// flagRepeats lists on a new proposal what its task sent before a rewind. A proposal
// that may repeat a write which the VM has forgotten needs a person.
func (s *Session) flagRepeats(t *Task, request uint64, e *approval.Entry) error {
	const maxShown = 20
	if slices.Contains(s.Ledger().Asked, Asked{Request: request}) { // its parent proposed this very request
		e.MayRepeat = true
		e.RequirePerson()
	}
	if t.InspectOnly { // it runs copies of its parent's processes, whose writes must not go out unasked
		e.RequirePerson()
	}
	if t.Restored {
		e.MayRepeat = true
		e.RequirePerson()
		e.Reason = "the node's state was restored from a backup or damaged, so it does not know all that was sent"
	}
	if t.Attempt == 0 && len(t.Inherited) == 0 {
		return nil
	}
	entries, err := s.gate.Proposals.OfTask(t.ID)
	if err != nil {
		return err
	}
	e.AlreadySent = slices.Concat(t.Inherited, Ledger{}.Since(entries))
	e.AlreadySent = e.AlreadySent[max(0, len(e.AlreadySent)-maxShown):]
	earlier := slices.DeleteFunc(entries, func(old *approval.Entry) bool { return old.Attempt == t.Attempt })
	for _, forgotten := range slices.Concat(t.Inherited, s.Ledger().Since(earlier)) {
		eitherIsPlan := forgotten.Method == api.MethodPlan || e.Method == api.MethodPlan
		if eitherIsPlan || forgotten.Method == e.Method && urlShape(forgotten.URL) == urlShape(e.URL) {
			e.MayRepeat = true
			e.RequirePerson()
		}
	}
	return nil
}

// urlShape is a URL without the parts that a second try may pick anew: its
// query, and path segments with a digit, which may be ids or times.
func urlShape(raw string) string {
	parsed, err := url.Parse(raw)
	if err != nil {
		return raw
	}
	segments := strings.Split(strings.ToLower(parsed.Path), "/")
	for i, segment := range segments {
		if strings.ContainsAny(segment, "0123456789") {
			segments[i] = "*"
		}
	}
	return parsed.Host + strings.Join(segments, "/")
}
