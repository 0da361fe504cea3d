package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

var (
	partID    = regexp.MustCompile(`^[\w-]{0,64}$`)
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

// inflate returns the bytes of each part.
func inflate(parts []report.Part, deflated []byte) (contents [][]byte, whole bool) {
	inflater := inflaters.Get().(io.Reader)
	defer inflaters.Put(inflater)
	_ = inflater.(flate.Resetter).Reset(bytes.NewReader(deflated), nil)
	left := report.MaxInflated
	for _, part := range parts {
		if left -= part.Size; part.Size < 0 || left < 0 || part.Offset < 0 || part.Next < 0 || !partID.MatchString(part.ID) {
			return nil, false
		}
		content := make([]byte, part.Size)
		if _, err := io.ReadFull(inflater, content); err != nil {
			return nil, false
		}
		contents = append(contents, content)
	}
	return contents, true
}

func (h *Hub) takeReport(m *member, o *message.Opened) (job, error) {
	var r report.Report
	if json.Unmarshal(o.Body, &r) != nil {
		return nil, message.Malformed
	}
	address, now := m.Address(), time.Now().UTC()
	h.mu.Lock()
	defer h.mu.Unlock()
	if !m.online { // here, so that a will behind the report has the last word
		m.online = true
		h.changed.Raise()
	}
	return func(tx *bolt.Tx) error {
		contents, whole := inflate(r.Parts, o.Bytes)
		if !whole {
			h.ignore(message.Malformed)
			return nil
		}
		h.mu.Lock()
		a := report.Ack{Re: o.ID, Time: now.Unix(), Refused: m.refusal()}
		h.mu.Unlock()
		tx.OnCommit(func() { h.answer(m, r, a, now) }) // with a as it will be by then
		if a.Refused != "" {
			return nil
		}
		var log logCopy
		_ = copies.Get(tx, address, &log)
		before := log.Edge.Size
		for i, part := range r.Parts {
			var held int64
			var err error
			if part.Kind == report.KindAudit {
				err = h.extend(tx, m, &log, part, contents[i])
				held = log.Edge.Size
			} else {
				held, err = h.takePart(tx, m, part, contents[i])
			}
			a.Held = append(a.Held, held)
			if err != nil {
				return err
			}
		}
		a.Log, a.Alarm, log.Seen = log.Edge.Size, log.Alarm, now
		if log.Edge.Size == before && log.Alarm == "" {
			return nil
		}
		return copies.Put(tx, address, log)
	}, nil
}

// answer acknowledges a report that is on disk.
func (h *Hub) answer(m *member, r report.Report, a report.Ack, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var replies [][]byte
	if r.Keys > h.roster.Version {
		a.Keys = h.roster.Version
	}
	if r.Keys < h.roster.Version {
		replies = append(replies, h.signedRoster)
	} else if box := h.mail[m.Address()]; box != nil {
		box.keys = false
	}
	h.send(m.Name, func() [][]byte {
		var data []byte
		if r.Want != nil && a.Refused == "" {
			data = h.readBlob(*r.Want)
			a.Missing = len(data) == 0
		}
		return append(replies, h.ack(m.Address(), a, data))
	})
	if a.Refused != "" {
		return
	}
	if r.Hello {
		h.rewindMail(m.Address())
	}
	if slices.ContainsFunc(r.Parts, func(p report.Part) bool { return p.Kind != report.KindAudit }) {
		h.changed.Raise()
	}
	m.Seen = now
	if len(r.Parts) > 0 || r.Hello {
		m.backlog = r.Backlog
	}
}

// takePart returns the offset that the hub wants next.
func (h *Hub) takePart(tx *bolt.Tx, m *member, part report.Part, content []byte) (int64, error) {
	take, isDocument := map[report.Kind]func(*bolt.Tx, *member, report.Part, []byte) error{
		report.KindAnswer: h.takeAnswer, report.KindProposal: h.takeProposal, report.KindTask: takeTask, report.KindSchedules: takeSchedules,
	}[part.Kind]
	name := fileName(part.Kind, keyOf(part.ID, m.Address()))
	switch {
	case isDocument && part.Offset == 0 && part.Last:
		return part.Next, take(tx, m, part, content)
	case isDocument:
		held, err := appendPart(tx, name, part, content, maxDocument)
		if err != nil || !part.Last || held != part.Next {
			return held, err
		}
		var whole bytes.Buffer
		_, _ = readChunks(tx, name, 0, maxDocument, &whole)
		return held, errors.Join(dropFile(tx, name), take(tx, m, part, whole.Bytes()))
	case part.Kind == report.KindLog, part.Kind == report.KindOutputs, part.Kind == report.KindBody:
		return appendPart(tx, name, part, content, maxFile)
	}
	return noMore, nil // of a later version
}

func takeSchedules(tx *bolt.Tx, m *member, part report.Part, content []byte) error {
	var stored, next row[[]api.Schedule]
	_ = schedules.Get(tx, m.Address(), &stored)
	next.Seq = part.Seq
	if part.Seq < stored.Seq || !decodes(content, &next.Value) {
		return nil
	}
	return schedules.Put(tx, m.Address(), next)
}

// decodes is for what a node signed. Where that makes no sense it is dropped, since sending it again would not help.
func decodes(content []byte, into any) bool { return json.Unmarshal(content, into) == nil }
