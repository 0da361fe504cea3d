package node

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/link"
)

// A schedule's books are kept, and its old runs pruned, within the two commits
// that a run makes anyway. Each commit costs the flash some 60 KiB.

// amend changes a stored schedule, unless it has been removed.
func (n *Node) amend(tx *audit.Tx, name string, change func(*repeated)) error {
	var s repeated
	if err := schedules.Get(tx.Tx, name, &s); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	n.timetable.report(&s.Schedule)
	change(&s)
	return schedules.Put(tx.Tx, name, s)
}

// countStart enters a new run, and removes the old ones.
func (n *Node) countStart(tx *audit.Tx, r *record, old erasers) (err error) {
	// Older runs that have to stay are left to the node's retention, so that the list stays short through a long outage.
	const mostOverdue = 64
	most := n.Settings().Limits.Runs + mostOverdue
	for _, erase := range old {
		err = errors.Join(err, erase(tx))
	}
	return errors.Join(err, n.amend(tx, r.Schedule, func(s *repeated) {
		s.Runs, s.LastRun, s.LastStart, s.LastState = s.Runs+1, r.ID, r.Created, r.State
		s.Kept = append(slices.DeleteFunc(s.Kept, func(id string) bool { return old[id] != nil }), r.ID)
		s.Kept = s.Kept[max(len(s.Kept)-most, 0):]
	}))
}

// countEnd enters how a run ended.
func (n *Node) countEnd(tx *audit.Tx, r *record) error {
	return n.amend(tx, r.Schedule, func(s *repeated) {
		failure := ""
		if r.State == api.Failed && slices.Contains(s.Kept, r.ID) {
			s.Failures++
			failure = text.Clip(cmp.Or(r.Reason, fmt.Sprintf("exit code %d (hutch logs %s)", *r.ExitCode, r.ID)), 512)
			tx.Record(audit.Record{Kind: audit.Schedule, Task: r.ID, State: "failed", Detail: s.Name + ": " + failure})
		}
		if s.LastRun == r.ID {
			s.LastState = r.State
		}
		if failure != "" || s.LastRun == r.ID && r.State == api.Succeeded {
			s.LastError = failure
		}
	})
}

// erasers holds, by id, the changes that remove old runs.
type erasers map[string]func(*audit.Tx) error

// noted names the old runs in the record of the new one.
func (old erasers) noted(entry audit.Record) audit.Record {
	if len(old) > 0 {
		entry.Detail += "; pruned " + strings.Join(slices.Sorted(maps.Keys(old)), ", ")
	}
	return entry
}

// oldRuns returns the runs that a schedule can drop to make room for one more. One that the hub lacks stays.
// It never waits: whoever holds the locks may be waiting for this very run, and the next can catch up.
func (n *Node) oldRuns(schedule string) (old erasers, release func()) {
	cfg, err := n.Config.Current()
	if schedule == "" || err != nil || !n.control.TryLock() {
		return nil, func() {}
	}
	if !n.history.TryLock() {
		return nil, n.control.Unlock
	}
	var s repeated
	var surplus []string
	inFleet := link.InFleet(n.home)
	_ = n.DB.View(func(tx *bolt.Tx) error {
		err := schedules.Get(tx, schedule, &s) // a new one has no runs
		surplus = slices.DeleteFunc(s.Kept[:max(len(s.Kept)+1-cfg.Limits.Runs, 0)], func(id string) bool {
			return inFleet && slices.ContainsFunc(append(idsBelow(tx, id), id), func(id string) bool { return link.Unreported(tx, id) })
		})
		return err
	})
	old, inUse := erasers{}, n.inUse()
	for _, id := range surplus {
		j, err := n.job(id)
		if errors.Is(err, store.ErrNotFound) {
			old[id] = func(*audit.Tx) error { return nil } // a person has pruned it
		} else if err == nil && !inUse[id] {
			if erase := n.treeEraser(n.snapshot(j), inUse); erase != nil {
				old[id] = erase
			}
		}
	}
	return old, func() {
		n.history.Unlock()
		n.control.Unlock()
	}
}

// treeEraser removes a run with its children. It is nil while any of them has to stay.
func (n *Node) treeEraser(run record, inUse map[string]bool) func(*audit.Tx) error {
	children, err := n.descendants(run.ID)
	if err != nil {
		return nil
	}
	var erases []func(*audit.Tx) error
	for _, r := range append(children, run) {
		erase, err := n.eraser(&r)
		if err != nil || inUse[r.ID] {
			return nil
		}
		erases = append(erases, erase)
	}
	return func(tx *audit.Tx) (err error) {
		for _, erase := range erases {
			err = errors.Join(err, erase(tx))
		}
		return err
	}
}
