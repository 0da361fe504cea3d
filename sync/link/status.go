package link

import (
	"reflect"
	"time"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// A status costs about 1 kB, so watts, which never stand still, do not cause one.
const (
	statusCheckEvery  = time.Minute
	statusResendEvery = 15 * time.Minute
)

func (l *Link) statusMessage(status report.Status) mqtt.Message {
	signed, _ := l.sign(message.KindStatus, "", status, nil) // it always encodes
	return mqtt.Message{Topic: l.topic(message.TopicStatus), Payload: signed, Retained: true}
}

// Restate has the link look at the node's status now.
func (l *Link) Restate() {
	select {
	case l.restate <- struct{}{}:
	default:
	}
}

// keepStatus publishes the node's status, and again when it changes, until the connection ends.
func (s *session) keepStatus(first report.Status) {
	told, toldAt := first, time.Now()
	for {
		select {
		case <-s.restate:
		case <-time.After(statusCheckEvery):
		case <-s.conn.Context().Done():
			return
		}
		status := s.host.Status()
		told.Watts, told.Headroom = status.Watts, status.Headroom
		if !reflect.DeepEqual(status, told) || time.Since(toldAt) >= statusResendEvery {
			told, toldAt = status, time.Now()
			if s.publishStatus(status) != nil {
				return
			}
		}
	}
}

func (s *session) publishStatus(status report.Status) error {
	_, status.Seq = s.unsent(0)
	status.Online, status.Session, status.Allows = true, s.id, s.member.Allows
	return s.conn.Publish(s.conn.Context(), s.statusMessage(status))
}
