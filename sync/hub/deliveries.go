package hub

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/message"
)

// deliveries sends nodes their commands and the list of keys, again and again until they answer.
// A command is sent only when the one before it has an answer, so no broker can change their order. inFlight has the exceptions.
type deliveries struct {
	db   *database
	keys *Keys
	out  *sender

	mu        sync.Mutex // taken before Keys.mu
	byAddress map[string]*delivery
}

// delivery is kept for a node that has commands waiting, or may lack the latest keys.
type delivery struct {
	waiting     int
	sent        []uint64  // the numbers of the commands that have gone out, and have no answer
	overdue     []uint64  // those that were in sent when an answer was last due
	needsRoster bool      // the node has not yet said that it has the latest
	rosterUntil time.Time // set for a retired node, which may never say so
	due         time.Time
	backoff     retry.Backoff
}

// of is called with mu held.
func (ds *deliveries) of(address string) *delivery {
	if ds.byAddress[address] == nil {
		ds.byAddress[address] = &delivery{backoff: retry.Backoff{Least: 4 * time.Second, Most: 5 * time.Minute}}
	}
	return ds.byAddress[address]
}

func (ds *deliveries) load(tx *bolt.Tx) error {
	return queues.In(tx).ForEach(func(key, _ []byte) error {
		address, _, _ := bytes.Cut(key, []byte("\n"))
		ds.of(string(address)).waiting++
		return nil
	})
}

func (ds *deliveries) waiting(address string) int {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.byAddress[address]; d != nil {
		return d.waiting
	}
	return 0
}

// count is told of each command that joins or leaves a queue.
func (ds *deliveries) count(address string, more int) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.of(address)
	d.waiting += more
	if more < 0 || d.due.IsZero() {
		d.backoff.Reset()
		d.due = time.Now().Add(d.backoff.Next())
	}
	ds.sendUnsent(address, d)
	ds.db.changed.Raise()
}

// sendRoster sends a node the list of keys until it has it.
func (ds *deliveries) sendRoster(address string) {
	ds.mu.Lock()
	d := ds.of(address)
	d.needsRoster, d.rosterUntil = true, time.Time{}
	ds.mu.Unlock()
	ds.restart(address, true)
}

// limitRoster stops sending the list of keys soon. A retired node that connects later gets it with its refusal.
func (ds *deliveries) limitRoster(address string, until time.Time) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.byAddress[address]; d != nil {
		d.rosterUntil = until
	}
}

// noteRoster takes the version of the list that a node has, and returns the hub's. It
// compares them under mu, so that it cannot undo the sendRoster of a newer list.
func (ds *deliveries) noteRoster(address string, version int64) int64 {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	latest := ds.keys.Roster().Version
	if d := ds.byAddress[address]; d != nil && version == latest {
		d.needsRoster = false
	}
	return latest
}

// restart sends a node's commands again from the first.
func (ds *deliveries) restart(address string, resetBackoff bool) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.byAddress[address]
	if d == nil {
		return
	}
	if resetBackoff {
		d.backoff.Reset()
	} else if len(d.sent) > 0 {
		d.overdue = d.sent
	}
	d.sent, d.due = nil, time.Now().Add(d.backoff.Next())
	ds.sendUnsent(address, d)
}

// sendUnsent sends the commands whose turn it is, unless they have gone out. The caller holds mu.
func (ds *deliveries) sendUnsent(address string, d *delivery) {
	if !d.rosterUntil.IsZero() && time.Now().After(d.rosterUntil) {
		d.needsRoster = false
	}
	if d.waiting == 0 && !d.needsRoster {
		delete(ds.byAddress, address)
		return
	}
	// The first broker whose turn comes picks the commands. Each reads them anew, so one that comes late gets none that is withdrawn.
	pick := sync.OnceValue(func() (unsent []uint64) {
		_ = ds.db.View(func(tx *bolt.Tx) error {
			ds.mu.Lock()
			defer ds.mu.Unlock()
			numbers := inFlight(tx, address, d.overdue)
			unsent = slices.DeleteFunc(slices.Clone(numbers), func(number uint64) bool { return slices.Contains(d.sent, number) })
			d.sent = numbers
			return nil
		})
		return unsent
	})
	ds.out.send(address, func() (payloads [][]byte) {
		numbers := pick()
		ds.mu.Lock()
		if d.needsRoster {
			payloads = ds.keys.forNodes()
		}
		ds.mu.Unlock()
		_ = ds.db.View(func(tx *bolt.Tx) error {
			for _, number := range numbers {
				if signed := queues.In(tx).Get(numbered(address, number)); signed != nil {
					payloads = append(payloads, bytes.Clone(signed))
				}
			}
			return nil
		})
		return payloads
	})
}

// inFlight returns the numbers of the commands whose turn it is. That is the first, but a recall holds up nothing, as the node
// may be as unable to answer it as its target. Once the first is overdue, recalls and the next decision, cancel or diagnosis pass it.
func inFlight(tx *bolt.Tx, address string, overdue []uint64) (numbers []uint64) {
	const mostRecalls = 8
	var recalls int
	var hasFirst, hasUrgent bool
	for key, signed := range withPrefix(tx, queues, address+"\n") {
		number, kind := binary.BigEndian.Uint64(key), message.KindOf(signed)
		isUrgent := kind == message.KindDecide || kind == message.KindCancel || kind.OnlyReads()
		switch {
		case kind == message.KindRecall:
			if recalls++; recalls <= mostRecalls {
				numbers = append(numbers, number)
			}
		case !hasFirst && !slices.Contains(overdue, number):
			return append(numbers, number)
		case !hasFirst, isUrgent && !hasUrgent:
			numbers, hasFirst, hasUrgent = append(numbers, number), true, isUrgent
		}
	}
	return numbers
}

// addresses returns those of the deliveries that pick accepts.
func (ds *deliveries) addresses(pick func(*delivery) bool) (picked []string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for address, d := range ds.byAddress {
		if pick(d) {
			picked = append(picked, address)
		}
	}
	return picked
}
