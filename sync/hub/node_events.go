package hub

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
)

// nodeTopics has, by address, what the events say of a node itself. It outlasts a restart, which Nodes' presence does not.
const nodeTopics store.Bucket = "node-topics"

type topics struct {
	Presence eventlog.Topic `json:"presence"` // api.EventOnline or api.EventOffline
	Problems eventlog.Topic `json:"problems"`
	Bytes    int64          `json:"bytes"` // of those of their events that the log has
}

// interval grows to a day once a node's events about itself take a sixteenth of the quota.
func (t *topics) interval(quota int64) time.Duration {
	if t.Bytes >= quota/16 {
		return 24 * time.Hour
	}
	return eventlog.Interval
}

// tell adds the events that are due, and reports whether there were any.
func (t *topics) tell(tx *bolt.Tx, address string, quota int64, now time.Time) (told bool, err error) {
	add := func(e api.NodeEvent) {
		size, addErr := addEvent(tx, address, e)
		t.Bytes, told, err = t.Bytes+size+entryOverhead, true, errors.Join(err, addErr)
	}
	if skipped, due := t.Presence.Take(now, t.interval(quota)); due {
		add(api.NodeEvent{Kind: t.Presence.Now[0], Skipped: skipped})
	}
	if skipped, due := t.Problems.Take(now, t.interval(quota)); due {
		add(api.NodeEvent{Kind: api.EventProblems, Problems: t.Problems.List(), Skipped: skipped})
	}
	return told, err
}

func refundTopics(tx *bolt.Tx, address string, size int64) error {
	var t topics
	err := nodeTopics.GetIfPresent(tx, address, &t)
	t.Bytes = max(t.Bytes-size-entryOverhead, 0)
	return errors.Join(err, nodeTopics.Put(tx, address, t))
}

// around adds, to the job that stores a node's message, the events that it causes. Call it as the message arrives.
// A retained status may be stale, so it does not show that a node is online. The hub greets that node, and the answer will.
func (es *Events) around(work job, m *member, isWill, retained bool) job {
	if work == nil {
		return nil
	}
	presence := ""
	if online := es.nodes.isOnline(m); isWill && !online {
		presence = api.EventOffline
	} else if online && !isWill && !retained {
		presence = api.EventOnline
	}
	return func(tx *bolt.Tx) error {
		// A node comes before what it reports, and its problems follow from that.
		if presence != "" && !hasPresence(tx, m.Address(), presence) {
			if err := es.review(tx, m.Address(), presence, time.Now()); err != nil {
				return err
			}
		}
		if err := work(tx); err != nil {
			return err
		}
		return es.review(tx, m.Address(), "", time.Now())
	}
}

func hasPresence(tx *bolt.Tx, address, presence string) bool {
	var t topics
	return nodeTopics.Get(tx, address, &t) == nil && slices.Contains(t.Presence.Now, presence)
}

// review brings the events up to date with a node's stored state and, unless that is empty, its presence.
func (es *Events) review(tx *bolt.Tx, address, presence string, now time.Time) error {
	var m member
	var t topics
	if err := errors.Join(members.Get(tx, address, &m), nodeTopics.GetIfPresent(tx, address, &t)); err != nil || m.Retired != "" {
		return err
	}
	moved := presence != "" && t.Presence.Set([]string{presence})
	changed := t.Problems.Set(es.problemsOf(tx, &m))
	told, err := t.tell(tx, address, es.nodes.quota.Limit, now)
	if err != nil || !moved && !changed && !told {
		return err
	}
	return nodeTopics.Put(tx, address, t)
}

// problemsOf puts what the hub has found before the node's own words, so that a node cannot crowd it out.
func (es *Events) problemsOf(tx *bolt.Tx, m *member) (problems []string) {
	if m.Alarm != "" {
		problems = append(problems, "its audit log does not verify: "+m.Alarm)
	}
	if full, _ := es.nodes.quota.full(es.nodes.quota.used(tx, m.Enrolment)); full != nil {
		problems = append(problems, "it is near its quota at the hub, so some of its reports wait (see hutch fleet nodes)")
	}
	return append(problems, m.problems()...)
}

// noteSilent is for a node that answers no greeting. A hub that has lost its broker greets nobody, so it blames no node.
func (es *Events) noteSilent(address string) {
	m := es.nodes.at(address)
	told := slices.Contains(get[topics](es.db, nodeTopics, address).Presence.Now, api.EventOffline)
	if told || es.nodes.isOnline(m) {
		return
	}
	if err := es.db.commit(func(tx *bolt.Tx) error {
		if es.nodes.isOnline(m) { // its message came just now, and may be stored already
			return nil
		}
		return es.review(tx, address, api.EventOffline, time.Now())
	}); err != nil {
		slog.Error("store that a node is offline", "node", address, "error", err) // the next greeting brings another try
	}
}

// run adds the events that were put off, until ctx ends.
func (es *Events) run(ctx context.Context) {
	for retry.Sleep(ctx, time.Minute) {
		if err := es.catchUp(time.Now()); err != nil {
			slog.Error("store events about nodes", "error", err)
		}
	}
}

func (es *Events) catchUp(now time.Time) error {
	var due []job
	for _, address := range es.nodes.addresses(func(*member) bool { return true }) {
		t := get[topics](es.db, nodeTopics, address)
		_, presence := t.Presence.Take(now, t.interval(es.nodes.quota.Limit))
		_, problems := t.Problems.Take(now, t.interval(es.nodes.quota.Limit))
		if presence || problems {
			due = append(due, func(tx *bolt.Tx) error { return es.review(tx, address, "", now) })
		}
	}
	if due == nil {
		return nil
	}
	return es.db.commit(due...)
}
