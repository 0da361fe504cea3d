package link

import (
	"slices"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// will is not encrypted, so a hub can read it under any key. It says only that a connection has ended.
func (l *Link) will(session string, by *route) mqtt.Message {
	signed, _ := l.Keys.sign(message.KindStatus, "", report.Status{Session: session}, nil) // it always encodes
	return mqtt.Message{Topic: message.Topic(l.fleet, by.middle, message.TopicStatus), Payload: signed, Retained: true}
}

// Restate has the link look at the node's status now.
func (l *Link) Restate() {
	select {
	case l.restate <- struct{}{}:
	default:
	}
}

// keepStatus publishes the node's status, and again when it changes, until the connection ends.
func (s *session) keepStatus() {
	var answers allowance
	for wait := statusCheckEvery; ; {
		var asked bool
		select {
		case sent := <-s.asked:
			asked = answers.take(sent, time.Now())
		case <-s.restate:
		case <-time.After(wait):
		case <-s.conn.Context().Done():
			return
		}
		status := s.nodeStatus()
		var send bool
		send, wait = s.pace.check(status, time.Now())
		if (send || asked) && s.publishStatus(status) != nil {
			return
		}
	}
}

func (s *session) nodeStatus() report.Status {
	status := s.host.Status()
	if status.Desired != nil {
		s.Desired.addHeld(status.Desired)
	}
	if paused := pausedPush(s.Link); paused != "" {
		status.Problems = append(status.Problems, paused)
	}
	return status
}

// addProblems lets a change in the node's problems ride on a report that tells of its likely cause.
func (s *session) addProblems(d *draft, seq int64) {
	const mostBytes = 8 << 10 // more is left to the next status
	if !slices.ContainsFunc(d.pieces, func(p piece) bool { return p.change != 0 }) {
		return
	}
	if problems := s.nodeStatus().Problems; !s.pace.hasTold(problems) && len(strings.Join(problems, "")) <= mostBytes {
		d.Problems = &report.Problems{Seq: seq, List: problems}
	}
}

func (s *session) publishStatus(status report.Status) error {
	s.pace.noteStatus(status, time.Now())
	_, status.Seq = s.unsent(0)
	status.Number = int(s.statuses.Add(1))
	status.Online, status.Session, status.Allows = true, s.id, s.member.Allows
	signed, _ := s.Keys.sign(message.KindStatus, "", status, nil) // it always encodes
	payload, err := s.Keys.encrypt(signed)
	if err != nil {
		return err
	}
	return s.publish(message.TopicStatus, payload)
}

// allowance rations the answers to greetings that are no newer than the last, since anyone at
// the broker can replay one. Some are answered all the same, as the hub's clock may have gone back.
type allowance struct {
	latest     int64
	spentUntil time.Time
}

func (a *allowance) take(sent int64, now time.Time) bool {
	const atOnce, each = 8, time.Minute
	if sent > a.latest {
		a.latest = sent
		return true
	}
	owed := max(a.spentUntil.Sub(now), 0) + each
	if owed > atOnce*each {
		return false
	}
	a.spentUntil = now.Add(owed)
	return true
}
