package link

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// What nobody waits for is delayed, so that it shares a report with what follows.
const (
	batchDelay     = 2 * time.Second
	batchDelayBusy = 30 * time.Second
	watchEvery     = time.Second
	refusalPause   = time.Hour
)

// session is the link's use of one connection. It has one report under way at
// a time, and fills each by urgency, so a proposal waits behind one message at most.
type session struct {
	*Link
	conn  *mqtt.Conn
	id    string
	route *route
	trial int // Link.trials as it was before its settings were read
	pace  pace

	statuses atomic.Int64  // how many it has published
	lateness time.Duration // how long a message may take after a probe that was sent later

	greeted    time.Time // when it last answered a restored hub's greeting at once
	answeredAt time.Time // when the hub last answered a report
	heedsQuota bool      // the hub has told it of the node's quota
}

// run's commands are carried out under ctx, so that a lost connection interrupts none.
func (s *session) run(ctx context.Context) error {
	var work sync.WaitGroup
	defer work.Wait()
	defer s.conn.Close()
	s.update(func() { s.broker, s.problem = s.conn.URL, "" })
	defer s.update(func() { s.broker = "" })
	slog.Info("the node has reached its broker", "broker", s.conn.URL)
	if err := s.subscribe(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	wiped := s.wiped
	s.mu.Unlock()
	if wiped != nil {
		return s.confirmWipe(wiped)
	}
	if err := s.enrol(); err != nil {
		return err
	}
	if err := s.publishStatus(s.nodeStatus()); err != nil {
		return err
	}
	work.Go(s.keepStatus)
	work.Go(s.echo)
	for hello := true; ; {
		d := s.draft(hello)
		if hello || !d.empty() {
			answered, err := s.send(d)
			if err != nil {
				return err
			}
			hello = !answered
			if hello || d.more {
				continue
			}
		} else if d.more {
			continue
		}
		var err error
		if hello, err = s.awaitChange(); err != nil {
			return err
		}
	}
}

// enrol goes on until the hub has the node's latest keys, and the node has the hub's.
func (s *session) enrol() error {
	if s.Status().Enrolled && !s.Keys.needsEnrolment() {
		return nil
	}
	for {
		rotating := s.Keys.ownKeys().Next != nil
		id, payload := s.Keys.enrolment()
		a, err := s.exchange(id, payload, s.Keys.enrolment)
		if err != nil {
			return err
		}
		if a.Refused != "" {
			continue
		}
		s.update(func() { s.state.Enrolled = true })
		if err := s.Keys.welcome(a.Re, a.data); err != nil || !rotating && a.Re == id {
			return err
		}
		s.redial.Raise() // the will of this connection is signed with the old key
		<-s.conn.Context().Done()
		return context.Cause(s.conn.Context())
	}
}

// header is a report with no parts.
func (s *session) header(hello bool) report.Report {
	r := report.Report{Hello: hello, Keys: s.Keys.Roster().Version}
	if hello {
		trust := s.Keys.Trust()
		r.KeysBy, r.WantsHubKey = trust.RosterBy(), trust.LacksHubKey()
	}
	return r
}

func (s *session) encryptedReport(r report.Report, data []byte) (id string, payload []byte, err error) {
	id = message.NewID()
	if payload, err = s.Keys.sign(message.KindReport, id, r, data); err == nil {
		payload, err = s.Keys.encrypt(payload)
	}
	return id, payload, err
}

// send reports whether the hub answered this very report.
func (s *session) send(d *draft) (bool, error) {
	id, payload, err := s.encryptedReport(d.Report, d.close())
	if err != nil {
		return false, err
	}
	probes := 0
	a, err := s.exchange(id, payload, func() (string, []byte) {
		probes++
		if probes > 1 { // an enrolment costs the hub several reports, so one that is merely behind is spared
			s.offerEnrolment()
		}
		id, probe, _ := s.encryptedReport(s.header(false), nil) // it fails only where the report did
		return id, probe
	})
	if err != nil || a.Re != id || a.Refused != "" || len(a.Held) != len(d.Parts) {
		return false, err
	}
	s.take(d, a)
	return true, nil
}

// exchange publishes a message, and then small probes until the hub answers it
// or one of those. The answer to a probe shows that the first is lost, or has been overtaken.
func (s *session) exchange(id string, payload []byte, probe func() (id string, payload []byte)) (ack, error) {
	const mostProbes = 8
	asked := []string{id}
	backoff := retry.Backoff{Least: 3 * time.Second, Most: 15 * time.Minute}
	for {
		if err := s.publish(message.TopicUp, payload); err != nil {
			return ack{}, err
		}
		a, err := s.awaitAck(asked, backoff.Next())
		if err == nil && a != nil && a.Re != asked[0] && a.Refused == "" {
			a, err = s.awaitOvertaken(asked[0], a)
		}
		if err != nil {
			return ack{}, err
		}
		if a != nil {
			if len(asked) == 1 {
				s.lateness = 0
			}
			return *a, s.noteAck(*a)
		}
		s.update(func() {
			s.problem = "the hub does not answer (is hutch hub serve running, and no older than this node?)"
		})
		s.offerHubKey()
		id, payload = probe()
		if len(asked) > mostProbes {
			asked = slices.Delete(asked, 1, 2)
		}
		asked = append(asked, id)
	}
}

// awaitOvertaken returns the answer to a message if that comes soon after the answer to its probe, and else the probe's.
// It waits longer each time that it gives up, or a broker that always delays large messages would let no report through.
func (s *session) awaitOvertaken(id string, toProbe *ack) (*ack, error) {
	s.lateness = max(s.lateness, time.Second/2)
	a, err := s.awaitAck([]string{id}, s.lateness)
	if a == nil {
		a, s.lateness = toProbe, min(2*s.lateness, time.Minute)
	}
	return a, err
}

// awaitAck returns nil when it is time to ask again.
func (s *session) awaitAck(asked []string, timeout time.Duration) (*ack, error) {
	began, timer := time.Now(), time.NewTimer(timeout)
	defer timer.Stop()
	for {
		select {
		case a := <-s.acks:
			if a.Re == "" {
				timer.Reset(time.Second - time.Since(began)) // the hub is back; a replay of that must not make us flood
			} else if slices.Contains(asked, a.Re) || a.Refused != "" && a.Re == s.Keys.present().Public().Fingerprint() {
				return &a, nil
			}
		case <-timer.C:
			return nil, nil
		case <-s.conn.Context().Done():
			return nil, context.Cause(s.conn.Context())
		}
	}
}

// noteAck takes what every ack says. After a refusal it pauses.
func (s *session) noteAck(a ack) error {
	s.update(func() {
		s.lastContact, s.problem, s.refusal = time.Now().UTC(), "", a.Refused
		if a.Time != 0 {
			s.state.Time, s.timeAt = a.Time, time.Now()
		}
	})
	if a.Refused == "" {
		return nil
	}
	slog.Warn("the hub refuses this node", "reason", a.Refused)
	if !retry.Sleep(s.conn.Context(), refusalPause) {
		return errors.New(a.Refused)
	}
	return nil
}

// awaitChange returns when there is something to send. An idle link sleeps here, with no timer.
func (s *session) awaitChange() (hello bool, err error) {
	var since time.Time
	var due, watch <-chan time.Time
	askAgain := s.askAgain(false)
	for watched := false; ; {
		becameUrgent, committed, activity := s.becameUrgent.Next(), s.log.Committed(), s.host.Activity()
		entries, size := s.unsent(1)
		s.mu.Lock()
		urgent, behind := s.urgent, len(entries) > 0 || size != s.state.Held && s.alarm == "" && !slices.Contains(s.full, report.KindAudit)
		s.mu.Unlock()
		if urgent {
			return false, nil
		}
		if behind && due == nil {
			since, due = time.Now(), time.After(batchDelay)
		}
		if len(activity.Watched) > 0 && (activity.Busy || watched) && watch == nil {
			watch = time.After(watchEvery)
		}
		select {
		case <-becameUrgent:
		case <-committed:
		case <-activity.Changed:
			watched = true
		case <-watch:
			return false, nil
		case <-due:
			due = time.After(batchDelay)
			if !activity.Busy || time.Since(since) >= batchDelayBusy {
				return false, nil
			}
		case a := <-s.acks:
			if a.Re == "" && s.answersGreeting(a) {
				return true, nil
			} else if a.Re == "" {
				askAgain = s.askAgain(true)
			}
		case <-askAgain:
			return true, nil
		case <-s.conn.Context().Done():
			return false, context.Cause(s.conn.Context())
		}
	}
}
