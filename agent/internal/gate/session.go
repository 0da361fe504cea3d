package gate

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/vm/channel"
)

// Host is what a session needs from the node that runs its task.
type Host interface {
	// Task returns the task with the grants that hold now.
	Task() *Task
	// Refused notes a request that some grant line would have allowed.
	Refused(api.Refusal)
	// Checkpoint saves the VM under a name, at the task's own request.
	Checkpoint(ctx context.Context, name string) error
}

// Session serves the streams of one VM.
type Session struct {
	// Set by Open.
	gate         *Gate
	host         Host
	changed      notify.Signal
	largeHeads   chan struct{} // one token for each that is being parsed
	largeBodies  chan struct{} // one token for each that is held for its verdict
	largeAnswers chan struct{} // one token for each that a rehearsal holds
	databases    chan struct{} // one token for each client of a database

	mu        sync.Mutex
	ledger    Ledger
	rehearsal *rehearsal // the latest; nil if there has been none
	closed    bool
	streams   int
	idle      int // the streams whose clients are connected, and ask for nothing
	waits     []*wait
	busyAt    time.Time // when a stream last did something but wait
}

// wait is a client that waits for a person.
type wait struct {
	proposal string
	since    time.Time
}

// Open starts a session with the ledger of the checkpoint that its VM came from.
func (g *Gate) Open(host Host, ledger Ledger) *Session {
	return &Session{
		gate: g, host: host, ledger: ledger.clone(), busyAt: time.Now(),
		largeHeads: make(chan struct{}, maxLargeHeads), largeBodies: make(chan struct{}, maxLargeBodies),
		largeAnswers: make(chan struct{}, maxLargeBodies), databases: make(chan struct{}, maxDatabases),
	}
}

// Serve answers one stream that the guest has opened.
func (s *Session) Serve(stream *channel.Stream) {
	var open int
	var closed bool
	s.update(func() {
		s.streams, s.busyAt = s.streams+1, time.Now()
		open, closed = s.streams, s.closed
	})
	defer s.update(func() { s.streams, s.busyAt = s.streams-1, time.Now() })
	var err error
	switch kind := stream.Kind(); {
	case closed:
		return
	case kind == channel.KindHTTP:
		growStack()
		err = s.serveHTTP(stream, open)
	case kind == channel.KindRoute:
		err = s.serveRoute(stream)
	case kind == channel.KindTCP:
		err = s.serveTCP(stream, open)
	case kind == channel.KindPostgres:
		err = s.serveDatabase(stream, open)
	case kind == channel.KindUnspoken:
		err = s.serveUnspoken(stream, open)
	default:
		err = s.serveOther(stream)
	}
	stream.Finish(err)
}

// RejectNewStreams leaves every new stream unanswered.
func (s *Session) RejectNewStreams() { s.update(func() { s.closed = true }) }

// Close waits for the streams of a VM that is gone. After it, nothing more is proposed or audited.
func (s *Session) Close() {
	s.RejectNewStreams()
	defer s.gate.DB.EndReads(s.host.Task().ID)
	for {
		s.mu.Lock()
		open, changed := s.streams, s.changed.Next()
		s.mu.Unlock()
		if open == 0 {
			return
		}
		<-changed
	}
}

func (s *Session) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Raise()
}

// Waiting is what a task's clients wait for.
type Waiting struct {
	Proposals []string
	Since     time.Time // the oldest wait began then
	// Idle is when the task last had any other stream. It is zero while it has one.
	Idle time.Time
}

// Waiting returns the present waits, and a channel that is closed when they may have changed.
func (s *Session) Waiting() (w Waiting, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wait := range slices.Backward(s.waits) {
		w.Proposals, w.Since = append(w.Proposals, wait.proposal), wait.since
	}
	if s.streams == len(s.waits)+s.idle {
		w.Idle = s.busyAt
	}
	return w, s.changed.Next()
}

// waitSince marks a stream as waiting until done is called.
func (s *Session) waitSince(id string, since time.Time) (done func()) {
	w := &wait{id, since}
	s.update(func() { s.waits = append(s.waits, w) })
	return func() {
		s.update(func() {
			s.waits, s.busyAt = slices.DeleteFunc(s.waits, func(other *wait) bool { return other == w }), time.Now()
		})
	}
}

// markIdle lets the VM be parked in spite of a stream, until done is called. done reports whether the stream must now be left unanswered.
func (s *Session) markIdle() (done func() (closed bool)) {
	s.update(func() { s.idle, s.busyAt = s.idle+1, time.Now() })
	return func() (closed bool) {
		s.update(func() { s.idle, closed = s.idle-1, s.closed })
		return closed
	}
}

func (s *Session) serveRoute(stream *channel.Stream) error {
	var endpoint channel.Endpoint
	if err := stream.Receive(&endpoint); err != nil {
		return err
	}
	r, err := grant.Connection(endpoint.Host, endpoint.Port)
	raw := err == nil && !slices.ContainsFunc(s.host.Task().lineage(), func(grants *grant.Set) bool { return !grants.Raw(r.Host, r.Port) })
	return stream.Send(channel.Route{Raw: raw})
}

// growStack makes room for a request while the stack is shallow. Left to grow in the JSON decoder, it costs 4% of the gate's time.
//
//go:noinline
func growStack() {
	var room [12 << 10]byte
	runtime.KeepAlive(&room)
}
