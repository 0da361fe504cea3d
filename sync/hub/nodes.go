package hub

import (
	"encoding/json"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Nodes knows every enrolment, and which nodes are online.
type Nodes struct {
	db         *database
	deliveries *deliveries
	quota      *Quota
	desired    *Desired
	noBroker   func() bool // not to be called with mu held

	mu        sync.Mutex
	byAddress map[string]*member
	byName    map[string]*member // the latest of each name
}

// member is one enrolment of a node.
type member struct {
	// These never change. New keys come in a new member.
	message.Enrolment
	Signed  string    `json:"signed"`
	Joined  time.Time `json:"joined"`
	Invited time.Time `json:"invited,omitzero"` // of a restored node: when its first self joined

	// Under Nodes.mu. The stored state changes here only after it is on disk.
	memberState
	presence
	backlog int64
	keys    int64 // the version of its roster
}

type memberState struct {
	Retired  string        `json:"retired,omitempty"` // Revoked or Replaced
	Alarm    string        `json:"alarm,omitempty"`
	Upgraded bool          `json:"upgraded,omitempty"` // it enrolled without encryption, and has encrypted since
	Wiped    bool          `json:"wiped,omitempty"`
	Status   report.Status `json:"status"`
	Seen     time.Time     `json:"seen"`

	Measured    time.Time        `json:"measured,omitzero"`      // when the latest status came; one that was retained may be younger
	SharesLogin bool             `json:"shares_login,omitempty"` // so its route is its address
	Problems    *report.Problems `json:"problems,omitempty"`     // if they are newer than the status's
}

// problems returns the latest that the node has told of.
func (s memberState) problems() []string {
	if s.Problems != nil {
		return s.Problems.List
	}
	return s.Status.Problems
}

func (s memberState) refusal() string {
	if s.Retired == "" {
		return ""
	}
	return "this node has been " + s.Retired + " (join again with a new token and --replace)"
}

func (ns *Nodes) load(tx *bolt.Tx) error {
	return members.In(tx).ForEach(func(address, encoded []byte) error {
		m := &member{}
		var log logCopy
		err := json.Unmarshal(encoded, m)
		if logCopies.Get(tx, string(address), &log) == nil && log.Seen.After(m.Seen) {
			m.Seen = log.Seen
		}
		ns.add(m)
		return err
	})
}

func (ns *Nodes) add(m *member) {
	defer ns.update()()
	ns.byAddress[m.Address()] = m
	if m.Retired != view.Replaced {
		ns.byName[m.Name] = m
	}
}

// change stores a change to a member's state.
func (ns *Nodes) change(tx *bolt.Tx, address string, edit func(*memberState)) error {
	var stored member
	if err := members.Get(tx, address, &stored); err != nil {
		return err
	}
	edit(&stored.memberState)
	tx.OnCommit(func() {
		defer ns.update()()
		edit(&ns.byAddress[address].memberState)
	})
	return members.Put(tx, address, &stored)
}

// update locks the members for a change. The function that it returns unlocks them, and wakes whoever waits for one.
func (ns *Nodes) update() (done func()) {
	ns.mu.Lock()
	return func() {
		ns.mu.Unlock()
		ns.db.changed.Raise()
	}
}

// at returns the member that has an address, or nil.
func (ns *Nodes) at(address string) *member {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return ns.byAddress[address]
}

func (ns *Nodes) refusal(m *member) string {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return m.refusal()
}

// noteReport keeps the time of a report, and its backlog if it tells one.
func (ns *Nodes) noteReport(m *member, r report.Report, now time.Time) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	m.Seen, m.keys = now, r.Keys
	if len(r.Parts) > 0 || r.Hello {
		m.backlog = r.Backlog
	}
}

// takeProblems keeps those of a report, if it has any news of them.
func (ns *Nodes) takeProblems(tx *bolt.Tx, address string, problems *report.Problems) error {
	if problems == nil {
		return nil
	}
	return ns.change(tx, address, func(s *memberState) {
		if problems.Seq >= s.Status.Seq && (s.Problems == nil || problems.Seq >= s.Problems.Seq) {
			s.Problems = problems
		}
	})
}

// count leaves out the nodes that are retired.
func (ns *Nodes) count() (all, online, alarms int) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for _, m := range ns.byName {
		if m.Retired != "" {
			continue
		}
		all++
		if m.online {
			online++
		}
		if m.Alarm != "" {
			alarms++
		}
	}
	return all, online, alarms
}
