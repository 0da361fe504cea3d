package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/report"
)

// Logs keeps a verified copy of each node's audit log.
type Logs struct {
	db        *database
	nodes     *Nodes
	out       *sender
	reminders *reminders
}

// logCopy is where the hub's copy of a node's log stands.
type logCopy struct {
	// Base is added to a seq in batchesOf, so that this copy comes after the frozen ones.
	Base       int64      `json:"base,omitempty"`
	Start      audit.Edge `json:"start,omitzero"` // what the node had pruned when it enrolled
	Edge       audit.Edge `json:"edge"`
	Checkpoint string     `json:"checkpoint"`
	Seen       time.Time  `json:"seen"`
	// Alarm freezes the copy. Evidence is the node's checkpoint that does not fit it.
	Alarm    string    `json:"alarm,omitempty"`
	Evidence string    `json:"evidence,omitempty"`
	Raised   time.Time `json:"raised,omitzero"`
}

// maxRecords is more than any log has, and little enough that no sum with a Base overflows.
const maxRecords = 1 << 40

// extend adds a batch that starts where the copy ends. An honest node never signs one that starts
// there and does not fit, so no replay can raise an alarm.
func (ls *Logs) extend(tx *bolt.Tx, m *member, log *logCopy, part report.Part, lines []byte) error {
	from := log.Edge
	var err error
	switch skips := part.Pruned.Size == part.Offset && part.Offset > from.Size && part.Pruned.Whole(); {
	case log.Alarm != "", part.Offset > maxRecords:
		return nil
	case skips && from.Size == 0:
		from, log.Start = part.Pruned, part.Pruned
	case skips:
		err = fmt.Errorf("records %d to %d are neither at the hub nor on the node (go on with hutch fleet alarm ack, or join again with a new token)",
			from.Size+1, part.Offset)
	case part.Offset != from.Size:
		return nil
	}
	edge := from
	if err == nil {
		edge, err = from.Extend(audit.Batch{Lines: lines, SignedHead: part.Checkpoint}, m.LogKey)
	}
	if err != nil {
		alarm := err.Error()
		log.Alarm, log.Evidence, log.Raised = alarm, part.Checkpoint, time.Now().UTC()
		slog.Error("ALARM: a node's audit log has been tampered with, or put back without hutch restore", "node", m.Address(), "error", err)
		return ls.nodes.change(tx, m.Address(), func(s *memberState) { s.Alarm = alarm })
	}
	if edge.Size == from.Size {
		return nil
	}
	log.Edge, log.Checkpoint = edge, part.Checkpoint
	all := batches.In(tx)
	all.FillPercent = 1 // only ever appended to
	first, batch := store.Key(all.Sequence()+1), slices.Concat([]byte(m.Address()+"\n"), lines)
	return errors.Join(all.Put(first, batch), all.SetSequence(all.Sequence()+uint64(edge.Size-from.Size)),
		batchesOf.In(tx).Put(numbered(m.Address(), uint64(log.Base+from.Size+1)), first), charge(tx, m.Address(), costOf(batch), false))
}

// Export writes the copy of a node's log as the node itself would.
func (ls *Logs) Export(address string, to io.Writer) error { return ls.ExportPart(address, 0, to) }

// ExportPart is Export for a log with acknowledged alarms, each of which ends a part. They count from 1, and 0 is the latest.
func (ls *Logs) ExportPart(address string, part int, to io.Writer) error {
	m := ls.nodes.at(address)
	log, err := ls.copyOf(address, part)
	if err != nil {
		return err
	}
	if m == nil || log.Checkpoint == "" {
		return fmt.Errorf("the log of %s: %w (none of it has arrived)", address, store.ErrNotFound)
	}
	err = json.NewEncoder(to).Encode(audit.SealOf(m.LogKey, log.Checkpoint, log.Start, log.Edge.Size))
	for next := log.Start.Size + 1; next <= log.Edge.Size && err == nil; {
		var lines []byte
		_ = ls.db.View(func(tx *bolt.Tx) error {
			if first := batchesOf.In(tx).Get(numbered(address, uint64(log.Base+next))); first != nil {
				_, stored, _ := bytes.Cut(batches.In(tx).Get(first), []byte("\n"))
				lines = bytes.Clone(stored)
			}
			return nil
		})
		if len(lines) == 0 {
			return fmt.Errorf("record %d of %s is missing from the hub's database", next, address)
		}
		next += int64(bytes.Count(lines, []byte("\n")))
		_, err = to.Write(lines)
	}
	return err
}
