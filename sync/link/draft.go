package link

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const (
	maxParts = 48
	// maxDeflated leaves room in a message for the list of parts, and for one that is longer than was asked for.
	maxDeflated = 72 << 10
	leastRoom   = 8 << 10
)

// progress is how much the hub has of something.
type progress struct {
	version  string
	offset   int64
	failures int // to read it
}

// piece is what the link must know of a part when its ack comes.
type piece struct {
	entry
	size int64
	live bool
}

// draft is a report in the making.
type draft struct {
	report.Report
	pieces   []piece
	fetching *pendingCommand
	fetched  int64 // how much of its data there was
	more     bool  // there was no room for everything

	deflated bytes.Buffer
	deflater *flate.Writer
	inflated int
}

// deflaters are large, so an idle node lets the collector have them.
var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriterDict(nil, 4, []byte(report.Dictionary))
	return w
}}

func (d *draft) empty() bool { return len(d.Parts) == 0 && d.Want == nil }

// room is how many bytes fit, however badly they deflate. With none, it notes that some are left out.
func (d *draft) room() int {
	room := maxDeflated - d.deflated.Len()
	if room < leastRoom || len(d.Parts) >= maxParts || d.inflated > report.MaxInflated/2 {
		d.more = true
		return 0
	}
	return room
}

func (d *draft) add(part report.Part, p piece, data []byte) {
	if d.deflater == nil {
		d.deflater = deflaters.Get().(*flate.Writer)
		d.deflater.Reset(&d.deflated)
	}
	_, _ = d.deflater.Write(data) // to memory
	_ = d.deflater.Flush()
	part.Size = len(data)
	d.Parts, d.pieces, d.inflated = append(d.Parts, part), append(d.pieces, p), d.inflated+len(data)
}

// close returns the report's data.
func (d *draft) close() []byte {
	if d.deflater != nil {
		_ = d.deflater.Close()
		deflaters.Put(d.deflater)
	}
	return d.deflated.Bytes()
}

// draft fills a report, most urgent things first.
func (s *session) draft(hello bool) *draft {
	const mostEntries = 4 * maxParts
	s.flushDone()
	s.mu.Lock()
	d, again, held, syncs := &draft{Report: s.header(hello)}, s.again, s.state.Held, s.alarm == ""
	s.urgent, s.again = false, nil
	s.mu.Unlock()
	entries, size := s.unsent(mostEntries)
	d.more = len(entries) == mostEntries
	entries = append(entries, entry{key: keyOf(report.KindAudit, "")})
	for _, id := range again {
		entries = append(entries, entry{key: keyOf(report.KindAnswer, id)})
	}
	for _, id := range s.host.Activity().Watched {
		entries = append(entries, entry{key: keyOf(report.KindTask, id)}, entry{key: keyOf(report.KindLog, id)})
	}
	for _, e := range inSendingOrder(entries) {
		switch {
		case e.kind() != report.KindAnswer && s.isFull(e.kind()):
		case d.room() == 0:
		case e.kind() != report.KindAudit:
			s.addPiece(d, e, size)
		case syncs:
			held = s.addRecords(d, held, size)
		}
	}
	s.addProblems(d, size)
	d.HeedsQuota = s.heedsQuota
	d.Backlog = max(size-held, 0)
	if !d.more || d.empty() {
		d.fetching = s.wanted()
		if d.fetching != nil {
			d.fetched = s.blobs.size(*d.fetching.Message.Data)
			d.Want = d.fetching.want(d.fetched)
		}
	}
	return d
}

// addRecords returns how many the hub will then have. A log that is shorter than the hub's copy sends its head, which proves the cut.
func (s *session) addRecords(d *draft, held, size int64) int64 {
	for first := true; (held < size || first && held > size) && d.room() > 0; first = false {
		batch, err := s.log.Batch(held, d.room())
		if err != nil {
			slog.Error("read the audit log for the hub", "error", err)
			break
		}
		part := report.Part{Kind: report.KindAudit, Offset: batch.From.Size, Next: batch.To, Checkpoint: batch.SignedHead}
		if batch.From.Size != held {
			part.Pruned = batch.From
		}
		d.add(part, piece{}, batch.Lines)
		held = batch.To
	}
	return held
}

// addPiece adds what the hub lacks of an entry, as far as it fits.
func (s *session) addPiece(d *draft, e entry, seq int64) {
	source, err := s.source(e)
	if err == nil && source != nil {
		part := report.Part{Kind: e.kind(), ID: e.id(), Version: source.Version, Seq: seq}
		if at := s.sent[e.key]; at.version == source.Version {
			part.Next = at.offset
		}
		lacks := part.Next < source.Size
		for err == nil && part.Next < source.Size && d.room() > 0 {
			var data []byte
			part.Offset = part.Next
			if data, part.Next, err = source.Read(part.Offset, d.room()); err == nil {
				part.Last = part.Next >= source.Size
				d.add(part, piece{e, source.Size, source.Live}, data)
			}
		}
		if lacks && err == nil {
			return
		}
	}
	at := s.sent[e.key]
	if err != nil {
		const mostFailures = 10 // the failure may pass, as when descriptors run out
		at.failures++
		if at.failures < mostFailures {
			s.sent[e.key] = at
			return
		}
		slog.Error("something cannot be sent to the hub", "kind", e.kind(), "id", e.id(), "error", err)
	}
	s.finish(e)
	if source == nil || !source.Live {
		delete(s.sent, e.key)
	}
}

func (s *session) source(e entry) (*Source, error) {
	if e.kind() == report.KindAnswer {
		answer := s.answered(e.id())
		if answer.State == report.Waiting {
			return nil, nil
		}
		encoded, err := json.Marshal(answer)
		return Document(encoded), err
	}
	source, err := s.host.Source(e.kind(), e.id())
	if err != nil || source == nil || e.kind() != report.KindProposal {
		return source, err
	}
	proposal, _, err := source.Read(0, int(source.Size))
	if err != nil {
		return nil, err
	}
	signed, err := s.Keys.sign(message.KindProposal, e.id(), json.RawMessage(proposal), nil)
	return Document(signed), err
}

// take notes what the hub now holds.
func (s *session) take(d *draft, a ack) {
	var matched int64 // the hub's copy is known to be this log up to here
	for i, p := range d.pieces {
		switch part := d.Parts[i]; {
		case part.Kind == report.KindAudit:
			if part.Next == a.Held[i] && a.Alarm == "" {
				matched = part.Next
			} else {
				d.more = d.more || a.Alarm == ""
			}
		case a.Held[i] < p.size:
			s.sent[p.key], d.more = progress{version: part.Version, offset: max(a.Held[i], 0)}, true
		case p.live:
			s.sent[p.key] = progress{version: part.Version, offset: a.Held[i]}
			s.finish(p.entry)
		default:
			delete(s.sent, p.key)
			s.finish(p.entry)
		}
	}
	s.answeredAt, s.heedsQuota = time.Now(), s.heedsQuota || a.Full != nil
	s.update(func() {
		s.state.Held, s.alarm = max(a.Log, 0), a.Alarm
		s.full, s.quota = a.Full, a.Quota
		for i, p := range d.pieces {
			if d.Parts[i].Kind == report.KindAnswer && p.change != 0 && a.Held[i] < d.Parts[i].Next {
				s.declined[p.key] = p.change
			}
		}
		if !slices.Contains(a.Full, report.KindAnswer) {
			clear(s.declined)
		}
		if d.Hello {
			s.contacts++
			s.proven = s.trial
		}
	})
	if d.Problems != nil {
		s.pace.noteProblems(d.Problems.List)
	}
	if s.refill(a) {
		d.more = true
	}
	if d.Want != nil {
		if d.Want.Size > 0 { // an older hub sends a whole piece
			a.data = a.data[:min(int64(len(a.data)), d.Want.Size)]
		}
		s.takeData(d.fetching, d.fetched, a)
		d.more = true
	}
	if err := s.log.Prune(matched, s.host.Settings().KeepRecords); err != nil {
		slog.Error("the audit log keeps growing", "error", err)
	}
}
