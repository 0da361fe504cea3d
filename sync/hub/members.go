package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// member is one enrolment of a node.
type member struct {
	// These never change.
	message.Enrolment
	Signed string    `json:"signed"`
	Joined time.Time `json:"joined"`

	// Under Hub.mu. What is stored of them changes only after it is on disk.
	standing
	online  bool
	session string // of its latest status
	backlog int64
}

type standing struct {
	Retired string        `json:"retired,omitempty"` // Revoked or Replaced
	Alarm   string        `json:"alarm,omitempty"`
	Status  report.Status `json:"status"`
	Seen    time.Time     `json:"seen"`
}

func (h *Hub) loadMembers(tx *bolt.Tx) error {
	return members.In(tx).ForEach(func(address, encoded []byte) error {
		m := &member{}
		var log logCopy
		err := json.Unmarshal(encoded, m)
		if copies.Get(tx, string(address), &log) == nil && log.Seen.After(m.Seen) {
			m.Seen = log.Seen
		}
		h.index(m)
		return err
	})
}

func (h *Hub) index(m *member) {
	h.byAddress[m.Address()] = m
	if m.Retired != view.Replaced {
		h.byName[m.Name] = m
	}
}

// change stores a change to a member's standing.
func (h *Hub) change(tx *bolt.Tx, address string, edit func(*standing)) error {
	var stored member
	if err := members.Get(tx, address, &stored); err != nil {
		return err
	}
	edit(&stored.standing)
	tx.OnCommit(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		edit(&h.byAddress[address].standing)
		h.changed.Raise()
	})
	return members.Put(tx, address, &stored)
}

func (h *Hub) enrol(m mqtt.Message) (job, error) {
	e, invite, expires, err := message.ReadEnrolment(m.Payload, h.settings.Admin)
	if err != nil {
		return nil, err
	}
	if m.Topic != message.Topic(h.fleet, e.Name, message.TopicUp) {
		return nil, message.Misaddressed
	}
	return func(tx *bolt.Tx) error {
		refusal, err := h.welcome(tx, &member{Enrolment: e, Signed: string(m.Payload), Joined: time.Now().UTC()}, invite, expires)
		tx.OnCommit(func() {
			h.send(e.Name, func() [][]byte {
				return [][]byte{h.SignedRoster(), h.ack(e.Address(), report.Ack{Re: e.Key.Fingerprint(), Refused: refusal}, nil)}
			})
		})
		return err
	}, nil
}

func (h *Hub) welcome(tx *bolt.Tx, m *member, invite message.Invite, expires int64) (refusal string, err error) {
	var namesake member
	var related bool // the hub knows another epoch of this node
	cursor := members.In(tx).Cursor()
	for key, encoded := cursor.Seek([]byte(m.Name + "/")); bytes.HasPrefix(key, []byte(m.Name+"/")); key, encoded = cursor.Next() {
		var other member
		if err := json.Unmarshal(encoded, &other); err != nil {
			return "", err
		}
		if other.Address() == m.Address() {
			return other.refusal(), nil
		}
		related = related || other.Origin() == m.Origin()
		if other.Retired != view.Replaced {
			namesake = other
		}
	}
	var uses int
	_ = invites.Get(tx, invite.Key.String(), &uses)
	switch {
	case related: // it uses no invite
		if refusal := successionRefusal(m, &namesake); refusal != "" {
			return refusal, nil
		}
		tx.OnCommit(func() {
			slog.Warn("a node was restored from a backup, or has repaired its database", "node", m.Address(), "was", namesake.Address())
		})
		err = h.retire(tx, namesake.Address(), view.Replaced)
	case uses >= max(invite.Count, 1):
		return "the token has been used (get another with hutch hub invite)", nil
	case expires < time.Now().Unix():
		return "the token has expired (get another with hutch hub invite)", nil
	case invite.Count > 0 && namesake.Name != "" && namesake.Retired == "":
		return fmt.Sprintf("there is a node %s already (choose another name, or get a token for it with hutch hub invite %[1]s)", m.Name), nil
	case namesake.Name != "":
		err = h.retire(tx, namesake.Address(), view.Replaced)
	}
	tx.OnCommit(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.index(m)
		h.changed.Raise()
		slog.Info("a node has enrolled", "node", m.Address())
	})
	if !related {
		err = errors.Join(err, invites.Put(tx, invite.Key.String(), uses+1))
	}
	return "", errors.Join(err, members.Put(tx, m.Address(), m))
}

func (s standing) refusal() string {
	if s.Retired == "" {
		return ""
	}
	return "this node has been " + s.Retired + " (join again with a new token and --replace)"
}

// retire keeps a node's log, and ends all else that waits for it.
func (h *Hub) retire(tx *bolt.Tx, address, how string) error {
	why := "its node has been " + how
	err := errors.Join(h.change(tx, address, func(s *standing) { s.Retired = how }),
		h.dropCommands(tx, address, func(*row[view.Command]) (report.State, string) { return report.Refused, why }))
	return errors.Join(err, tasks.closeAll(tx, address, func(t *report.Task) { endTask(t, api.Failed, api.ExitHutch, why) }),
		proposals.closeAll(tx, address, func(*view.SignedProposal) {}),
		commands.closeAll(tx, address, func(c *view.Command) { c.State, c.Reason = report.Refused, why }))
}

// Revoke has the hub ignore a node from now on.
func (h *Hub) Revoke(name string) error {
	n, err := h.Node(name)
	if err != nil || n.State == view.Replaced {
		return err
	}
	return h.commit(func(tx *bolt.Tx) error { return h.retire(tx, n.Address, view.Revoked) })
}

func (h *Hub) takeStatus(m *member, o *message.Opened, retained bool) (job, error) {
	var status report.Status
	if json.Unmarshal(o.Body, &status) != nil {
		return nil, message.Malformed
	}
	now := time.Now().UTC()
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.Retired != "":
		return nil, nil
	case !status.Online:
		m.online = m.online && status.Session != m.session
		h.changed.Raise()
		return nil, nil
	case status.Seq < m.Status.Seq && m.Alarm == "":
		return nil, message.Replayed
	}
	m.online, m.session = true, status.Session
	if retained {
		h.send(m.Name, func() [][]byte { return [][]byte{h.ack(m.Address(), report.Ack{}, nil)} })
		h.rewindMail(m.Address())
	}
	return func(tx *bolt.Tx) error {
		err := h.change(tx, m.Address(), func(s *standing) {
			s.Status = status
			if !retained {
				s.Seen = now
			}
		})
		if err != nil || retained {
			return err
		}
		const mostSamples = 192 // two days of an idle node's
		var samples []api.PowerSample
		_ = draws.Get(tx, m.Address(), &samples)
		samples = append(samples, api.PowerSample{Time: now, Watts: status.Watts, Budget: status.Budget})
		return draws.Put(tx, m.Address(), samples[max(0, len(samples)-mostSamples):])
	}, nil
}
