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
	_ = inflater.(flate.Resetter).Reset(bytes.NewReader(deflated), []byte(report.Dictionary))
	left := report.MaxInflated
	for _, part := range parts {
		left -= part.Size
		if part.Size < 0 || left < 0 || part.Offset < 0 || part.Next < 0 || !partID.MatchString(part.ID) {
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

// reports hands what a node has sent to the parts that keep it, and acknowledges it.
type reports struct {
	db         *database
	keys       *Keys
	nodes      *Nodes
	commands   *Commands
	proposals  *Proposals
	logs       *Logs
	blobs      *Blobs
	deliveries *deliveries
	out        *sender
	rollCall   *rollCall
}

// takeStatus is also given the retained statuses, each time that the hub connects.
func (rs *reports) takeStatus(m *member, o *message.Opened, route string, retained bool) (job, error) {
	var status report.Status
	if !decodes(o.Body, &status) {
		return nil, message.Malformed
	}
	address, now := m.Address(), time.Now().UTC()
	if keep, err := rs.nodes.noteStatus(m, status, retained, time.Now()); !status.Online {
		if !retained && rs.nodes.refusal(m) == "" {
			rs.rollCall.ask(address, time.Now(), firstWait) // the status of its next connection may be lost, or may have come first
		}
		return rs.nodes.noteLeft(m, status.Session, retained, now), err
	} else if !keep {
		return nil, err
	}
	if retained {
		rs.out.greetBy(route, address)
	} else if err := rs.nodes.noteRoute(m, route); err != nil {
		return nil, err
	}
	if retained || rs.rollCall.answered(address) {
		rs.deliveries.restart(address, true)
	}
	return func(tx *bolt.Tx) error {
		err := rs.nodes.change(tx, address, func(s *memberState) {
			secrets := addSecretNames(s.Status.Secrets, status.Secrets, report.MaxSecrets)
			s.Status = status
			s.Status.Secrets = secrets
			if !retained {
				s.Seen, s.Measured = now, now
			}
			if s.Problems != nil && (status.Seq > s.Problems.Seq || status.Seq == s.Problems.Seq && !retained) {
				s.Problems = nil
			}
		})
		err = errors.Join(err, rs.commands.release(tx, m))
		if err != nil || retained {
			return err
		}
		rs.logs.remind(tx, address)
		const mostSamples = 192 // two days of an idle node's
		var samples []api.PowerSample
		_ = powerSamples.Get(tx, address, &samples)
		samples = append(samples, api.PowerSample{Time: now, Watts: status.Watts, Budget: status.Budget})
		return powerSamples.Put(tx, address, samples[max(0, len(samples)-mostSamples):])
	}, nil
}

// takeReport's job calls ignore if the report's data turns out to be malformed.
func (rs *reports) takeReport(m *member, o *message.Opened, ignore func(message.Fault)) (job, error) {
	var r report.Report
	if json.Unmarshal(o.Body, &r) != nil {
		return nil, message.Malformed
	}
	address, now := m.Address(), time.Now().UTC()
	// Now and not in the job, so that a last will which follows the report is not undone.
	if wasOnline := rs.nodes.noteReportArrived(m, time.Now()); !wasOnline && rs.nodes.refusal(m) == "" {
		rs.rollCall.ask(address, time.Now(), firstWait)
	}
	return func(tx *bolt.Tx) error {
		contents, whole := inflate(r.Parts, o.Bytes)
		if !whole {
			ignore(message.Malformed)
			return nil
		}
		a := report.Ack{Re: o.ID, Time: now.Unix(), Refused: rs.nodes.refusal(m)}
		var declined, tookUrgent bool
		tx.OnCommit(func() { // the loop below has filled these by then
			if paced := rs.nodes.quota.pace(address, r, a, declined && !tookUrgent, now); paced != nil {
				rs.answer(m, r, *paced, now)
			}
		})
		if a.Refused != "" && r.Wiped {
			return rs.nodes.change(tx, address, func(s *memberState) { s.Wiped = true })
		} else if a.Refused != "" {
			return nil
		}
		if err := errors.Join(rs.commands.release(tx, m), rs.nodes.takeProblems(tx, address, r.Problems)); err != nil {
			return err
		}
		var log logCopy
		_ = logCopies.Get(tx, address, &log)
		before := log.Edge.Size
		for i, part := range r.Parts {
			var held int64
			var err error
			switch declines := rs.nodes.quota.declines(tx, m, part); {
			case declines && part.Kind == report.KindAudit:
				held, declined = log.Edge.Size, true
				r.Backlog += max(part.Next-part.Offset, 0) // the node counted on these being taken
			case declines:
				err = rs.commands.noteAnswerWaits(tx, address, part)
				held, declined = fileOf(tx, fileName(part.Kind, keyOf(part.ID, address))).heldOf(part.Version), true
			case part.Kind == report.KindAudit:
				err = rs.logs.extend(tx, m, &log, part, contents[i])
				held = log.Edge.Size
			default:
				held, err = rs.takePart(tx, m, part, contents[i])
				tookUrgent = tookUrgent || isUrgent(part.Kind)
			}
			a.Held = append(a.Held, held)
			if err != nil {
				return err
			}
		}
		a.Full, a.Quota = rs.nodes.quota.full(rs.nodes.quota.used(tx, m.Enrolment))
		a.Log, a.Alarm, log.Seen = log.Edge.Size, log.Alarm, now
		if log.Edge.Size == before && log.Alarm == "" {
			return nil
		}
		return logCopies.Put(tx, address, log)
	}, nil
}

// answer acknowledges a report that is on disk.
func (rs *reports) answer(m *member, r report.Report, a report.Ack, now time.Time) {
	var replies [][]byte
	// Under another admin's key a version says nothing, so then each offers the other its list.
	otherAdmin := r.KeysBy != "" && r.KeysBy != rs.keys.Trust().RosterBy()
	latest := rs.deliveries.noteRoster(m.Address(), r.Keys)
	if otherAdmin || r.Keys < latest || r.WantsHubKey && !rs.keys.Trust().LacksHubKey() {
		replies = rs.keys.forNodes()
	}
	if otherAdmin || r.Keys > latest {
		a.Keys = max(latest, 1)
	}
	rs.out.sendTo(m, func() [][]byte {
		a := a
		var data []byte
		if r.Want != nil && a.Refused == "" {
			data = rs.blobs.read(*r.Want)
			a.Missing = len(data) == 0
		}
		return append(slices.Clip(replies), rs.out.ack(m.Address(), a, data))
	})
	if a.Refused != "" {
		return
	}
	rs.nodes.noteReport(m, r, now)
	if r.Hello {
		rs.deliveries.restart(m.Address(), true)
	}
	if slices.ContainsFunc(r.Parts, func(p report.Part) bool { return p.Kind != report.KindAudit }) {
		rs.db.changed.Raise()
	}
}

// takePart returns the offset that the hub wants next.
func (rs *reports) takePart(tx *bolt.Tx, m *member, part report.Part, content []byte) (int64, error) {
	take, isDocument := map[report.Kind]func(*bolt.Tx, *member, report.Part, []byte) error{
		report.KindAnswer: rs.commands.takeAnswer, report.KindProposal: rs.proposals.take,
		report.KindTask: takeTask, report.KindSchedules: takeSchedules,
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
	return noMore, nil // a kind that only a later version knows
}

// decodes is for what a node signed. Where that makes no sense it is dropped, since sending it again would not help.
func decodes(content []byte, into any) bool { return json.Unmarshal(content, into) == nil }
