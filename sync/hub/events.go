package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/httpapi"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Events is the fleet's log of what has happened, in the order that the hub stored it.
type Events struct {
	db    *database
	nodes *Nodes
}

// addEvent is for an event of the node at an address.
func addEvent(tx *bolt.Tx, address string, e api.NodeEvent) (size int64, _ error) {
	e.Node, e.Address = nameIn(address), address
	size, err := eventlog.Add(tx, e)
	if cost, urgent := eventCost(e, size); cost > 0 {
		err = errors.Join(err, charge(tx, address, cost, urgent))
	}
	return size, err
}

// eventCost is what an event adds to its node's quota. It comes with its task or proposal, so the quota holds back both or neither.
// Events about the node itself are never held back, and have a bound of their own.
func eventCost(e api.NodeEvent, size int64) (cost int64, urgent bool) {
	if e.Task == nil && e.Proposal == nil {
		return 0, false
	}
	return entryOverhead + size, e.Proposal != nil
}

// announce adds an event unless the row has had one with this mark. A node that has a new address reports its old tasks again, so the rows
// of its other addresses count too. was is the mark of the row as it is stored, for one from before there were events.
func announce[T any](tx *bolt.Tx, t table[T], r *row[T], markOf func(*row[T]) string, was string, e api.NodeEvent) error {
	mark := markOf(r)
	r.Announced = cmp.Or(r.Announced, was)
	if mark == "" || mark == r.Announced {
		return nil
	}
	r.Announced = mark
	sameName := r.Key[:strings.LastIndexByte(r.Key, '/')+1]
	for fingerprint, encoded := range withPrefix(tx, t.rows(), sameName) {
		var other row[T]
		if sameName+string(fingerprint) != r.Key && decodes(encoded, &other) && cmp.Or(other.Announced, markOf(&other)) == mark {
			return nil
		}
	}
	_, err := addEvent(tx, addressIn(r.Key), e)
	return err
}

// endMark tells one end of a task from another, such as that after a rewind. It is empty for a live task.
func endMark(r *row[report.Task]) string {
	switch t := r.Value; {
	case !t.State.Ended():
		return ""
	case r.Seq == 0: // the hub dates a placeholder's end anew each time
		return string(t.State)
	default:
		return fmt.Sprint(t.Version, " ", t.State, " ", t.Ended.UnixMicro())
	}
}

// putTask stores a task, with an event if it has ended. was is its endMark before the change.
func putTask(tx *bolt.Tx, r *row[report.Task], was string) error {
	return errors.Join(announce(tx, taskTable, r, endMark, was, api.NodeEvent{Kind: api.EventTask, Task: &r.Value.Task}), taskTable.put(tx, r))
}

func proposalMark(r *row[view.SignedProposal]) string {
	if r.Value.State == "" {
		return ""
	}
	return fmt.Sprint(r.Value.Revision, " ", r.Value.State)
}

// putProposal stores a proposal, with an event if its state or revision is new. was is its proposalMark before the change.
func putProposal(tx *bolt.Tx, r *row[view.SignedProposal], was string) error {
	e := api.NodeEvent{Kind: api.EventProposal, Proposal: r.Value.Brief()}
	return errors.Join(announce(tx, proposalTable, r, proposalMark, was, e), proposalTable.put(tx, r))
}

// markRestore tells every reader that comes by of what a restore has lost.
func markRestore(tx *bolt.Tx) error {
	const why = "the hub was restored from a backup, and has lost the events since; nodes send the tasks and proposals that they still have, so some may repeat"
	_, err := eventlog.Add(tx, api.NodeEvent{Kind: api.EventGap, Reason: why})
	return err
}

// dropOldEvents removes some that were stored before a time.
func dropOldEvents(tx *bolt.Tx, before time.Time) (more bool, err error) {
	count, previous := 0, eventlog.Oldest(tx)
	dropErr := eventlog.DropOldest(tx, func(e api.NodeEvent, size int64) bool {
		if count == maxPage || !e.Time.Before(before) {
			return false
		}
		err = errors.Join(err, noteDropped(tx, e, previous))
		count, previous = count+1, e.Cursor
		if cost, urgent := eventCost(e, size); cost > 0 {
			err = errors.Join(err, charge(tx, e.Address, -cost, urgent))
		} else if slices.Contains([]string{api.EventOnline, api.EventOffline, api.EventProblems}, e.Kind) {
			err = errors.Join(err, refundTopics(tx, e.Address, size))
		}
		return true
	})
	return count > 0, errors.Join(err, dropErr)
}

// lastDropped has, by address and kind, a stub of the latest event that has been removed. It shows whether a filter has missed any.
const lastDropped store.Bucket = "last-dropped-events"

func noteDropped(tx *bolt.Tx, e api.NodeEvent, previous string) (err error) {
	kinds := []string{cmp.Or(e.Kind, api.EventGap)} // one that is damaged may have been of any kind
	if e.Task != nil && e.Task.State == api.Failed {
		kinds = append(kinds, api.EventFailure)
	}
	if eventlog.Number(e.Cursor) != eventlog.Number(previous)+1 { // and so may those that a repair has lost
		kinds = append(kinds, api.EventGap)
	}
	for _, kind := range kinds {
		err = errors.Join(err, lastDropped.Put(tx, e.Address+"\n"+kind, api.NodeEvent{Cursor: e.Cursor, Kind: kind, Node: e.Node, Address: e.Address}))
	}
	return err
}

// EventFilter picks events. An empty field matches all.
type EventFilter struct {
	After string // a cursor; without it, from the oldest that the hub has
	Node  string // a name or an address
	Kinds []string
}

func (f *EventFilter) matches(e *api.NodeEvent) bool {
	ofNode := f.Node == "" || f.Node == e.Node || f.Node == e.Address || e.Kind == api.EventGap
	return ofNode && (len(f.Kinds) == 0 || e.IsOf(f.Kinds))
}

// missesDropped reports whether an event that matches has been removed since the cursor.
func (f *EventFilter) missesDropped(tx *bolt.Tx) bool {
	for _, encoded := range withPrefix(tx, lastDropped, "") {
		var e api.NodeEvent
		if !decodes(encoded, &e) || f.matches(&e) && eventlog.Number(e.Cursor) > eventlog.Number(f.After) {
			return true
		}
	}
	return false
}

// next returns some events, whether they match or not. It passes over those that have been removed, if none of them matched.
func (f *EventFilter) next(tx *bolt.Tx) ([]api.NodeEvent, error) {
	f.After = cmp.Or(f.After, eventlog.Oldest(tx))
	events, err := eventlog.Read(tx, f.After)
	if gap, ok := errors.AsType[*eventlog.GapError](err); ok && gap.Removed && !f.missesDropped(tx) {
		f.After = gap.Resume
		return eventlog.Read(tx, f.After)
	}
	return events, err
}

// Read gives emit the events that match, some at a time, and at least once. With follow it goes on until ctx ends.
func (es *Events) Read(ctx context.Context, f EventFilter, follow bool, emit func([]api.NodeEvent) error) error {
	for _, kind := range f.Kinds {
		if !slices.Contains(api.EventKinds, kind) {
			return invalid("unknown kind of event %q (%s)", text.Clip(kind, 64), text.Hint(kind, api.EventKinds))
		}
	}
	if f.Node = strings.ToLower(f.Node); f.Node != "" {
		if _, err := es.nodes.Find(f.Node); err != nil {
			return err
		}
	}
	for first := true; ; first = false {
		committed := es.db.committed.Next()
		var events []api.NodeEvent
		if err := es.db.View(func(tx *bolt.Tx) (err error) {
			events, err = f.next(tx)
			return err
		}); err != nil {
			return explainCursor(err)
		}
		atEnd := len(events) == 0
		if !atEnd {
			f.After = events[len(events)-1].Cursor
		}
		if events = slices.DeleteFunc(events, func(e api.NodeEvent) bool { return !f.matches(&e) }); first || len(events) > 0 {
			if err := emit(events); err != nil {
				return err
			}
		}
		if atEnd && !follow {
			return nil
		}
		if ctx.Err() != nil || atEnd && notify.Wait(ctx, committed) != nil {
			return errors.New("the hub is stopping") // or the caller has gone, and hears nothing
		}
	}
}

var errCursorGone = httpapi.Errorf(http.StatusGone, "the events cannot go on without a gap")

func explainCursor(err error) error {
	if gap, ok := errors.AsType[*eventlog.GapError](err); ok {
		return fmt.Errorf("%w: %w (to accept that, go on after %s)", errCursorGone, gap, gap.Resume)
	}
	if errors.Is(err, eventlog.ErrBadCursor) {
		return invalid("%v", err)
	}
	return err
}

// Log is for the webhooks.
func (es *Events) Log() eventlog.Log {
	return eventlog.Log{View: es.db.View, Update: func(change func(*bolt.Tx) error) error { return es.db.commit(change) }, Changed: es.db.committed.Next}
}

// fleetEvents streams JSON lines. A stream can outlast its caller's key, so that is looked at before each piece.
func (c *call) fleetEvents() (any, error) {
	kinds := slices.DeleteFunc(c.Request.URL.Query()["kind"], func(kind string) bool { return kind == "" })
	filter := EventFilter{After: c.Query("after"), Node: c.Query("node"), Kinds: kinds}
	key := c.hub.keyOfCaller(c.hub.Keys.Roster(), c.by.Name)
	return nil, c.hub.Events.Read(c.Context(), filter, c.Flag("follow"), func(events []api.NodeEvent) error {
		if !key.Equal(c.hub.keyOfCaller(c.hub.Keys.Roster(), c.by.Name)) {
			return fmt.Errorf("%w: your key has been revoked", errUnknown)
		}
		var lines []byte
		for _, e := range events {
			line, err := json.Marshal(e)
			if err != nil {
				return err
			}
			lines = append(append(lines, line...), '\n')
		}
		c.SetType("application/x-ndjson")
		_, err := c.Call.Write(lines)
		return err
	})
}
