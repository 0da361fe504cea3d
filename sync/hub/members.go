package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Membership decides who belongs to the fleet: it enrols and revokes nodes, and takes new lists of operators' keys.
type Membership struct {
	db         *database
	keys       *Keys
	nodes      *Nodes
	commands   *Commands
	deliveries *deliveries
	out        *sender

	settingRoster sync.Mutex // one new list of keys at a time; the only lock that is held around a transaction
}

func (ms *Membership) enrol(m mqtt.Message) (job, error) {
	e, invite, expires, err := message.ReadEnrolment(m.Payload, ms.keys.admin)
	if err != nil {
		return nil, err
	}
	if m.Topic != message.Topic(ms.keys.fleet, e.Name, message.TopicUp) {
		return nil, message.Misaddressed
	}
	return func(tx *bolt.Tx) error {
		refusal, err := ms.admit(tx, &member{Enrolment: e, Signed: string(m.Payload), Joined: time.Now().UTC()}, invite, expires)
		tx.OnCommit(func() {
			ms.out.send(e.Name, func() [][]byte {
				return [][]byte{ms.keys.Signed(), ms.out.ack(e.Address(), report.Ack{Re: e.Key.Fingerprint(), Refused: refusal}, nil)}
			})
		})
		return err
	}, nil
}

// admit stores an enrolment, or says why it is refused.
func (ms *Membership) admit(tx *bolt.Tx, m *member, invite message.Invite, expires int64) (refusal string, err error) {
	var namesake member
	var related bool // the hub knows another epoch of this node
	for _, encoded := range withPrefix(tx, members, m.Name+"/") {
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
		err = ms.retire(tx, namesake.Address(), view.Replaced)
	case uses >= max(invite.Count, 1):
		return "the token has been used (get another with hutch hub invite)", nil
	case expires < time.Now().Unix():
		return "the token has expired (get another with hutch hub invite)", nil
	case invite.Count > 0 && namesake.Name != "" && namesake.Retired == "":
		return fmt.Sprintf("there is a node %s already (choose another name, or get a token for it with hutch hub invite %[1]s)", m.Name), nil
	case namesake.Name != "":
		err = ms.retire(tx, namesake.Address(), view.Replaced)
	}
	tx.OnCommit(func() {
		ms.nodes.add(m)
		slog.Info("a node has enrolled", "node", m.Address())
	})
	if !related {
		err = errors.Join(err, invites.Put(tx, invite.Key.String(), uses+1))
	}
	return "", errors.Join(err, members.Put(tx, m.Address(), m))
}

// retire keeps a node's log, and ends all else that waits for it.
func (ms *Membership) retire(tx *bolt.Tx, address, how string) error {
	why := "its node has been " + how
	err := errors.Join(ms.nodes.change(tx, address, func(s *memberState) { s.Retired = how }),
		ms.commands.settleWaiting(tx, address, report.Refused, func(view.Command) string { return why }))
	return errors.Join(err, taskTable.closeAll(tx, address, func(t *report.Task) { endTask(t, api.Failed, api.ExitHutch, why) }),
		proposalTable.closeAll(tx, address, func(*view.SignedProposal) {}),
		commandTable.closeAll(tx, address, func(c *view.Command) { c.State, c.Reason = report.Refused, why }))
}

// Revoke has the hub ignore a node from now on.
func (ms *Membership) Revoke(name string) error {
	n, err := ms.nodes.Find(name)
	if err != nil || n.State == view.Replaced {
		return err
	}
	return ms.db.commit(func(tx *bolt.Tx) error { return ms.retire(tx, n.Address, view.Revoked) })
}

// successionRefusal says why a node that was restored from a backup cannot take the place of the latest of its name, or returns "".
func successionRefusal(m, latest *member) string {
	const remedy = " (join again with a new token and --replace)"
	switch {
	case latest.Origin() != m.Origin() || slices.Contains(latest.After, m.Key.Fingerprint()):
		return memberState{Retired: view.Replaced}.refusal()
	case latest.Retired != "":
		return latest.refusal()
	case latest.Alarm != "":
		return "this node's audit log has raised an alarm, which a restore does not clear" + remedy
	}
	return ""
}

// SetRoster takes a newer list of keys, and sends it to every node. What a dropped key has signed is not delivered.
func (ms *Membership) SetRoster(signed []byte) error {
	roster, err := message.ReadRoster(signed, ms.keys.admin)
	if err != nil {
		return invalid("%v", err)
	}
	ms.settingRoster.Lock()
	defer ms.settingRoster.Unlock()
	if have := ms.keys.Roster().Version; roster.Version <= have {
		return invalid("the hub has version %d of the keys already: try again", have)
	}
	if err := ms.db.commit(func(tx *bolt.Tx) error {
		return errors.Join(store.Meta.Put(tx, rosterKey, string(signed)), ms.commands.refuseWaiting(tx, func(c view.Command) string {
			if bytes.Equal(c.Key, roster.KeyOf(c.Signer)) {
				return ""
			}
			return fmt.Sprintf("the key of %s was revoked before the node had answered", c.Signer)
		}))
	}); err != nil {
		return err
	}
	ms.keys.set(roster, signed)
	for _, n := range ms.nodes.List(Selector{}) {
		ms.deliveries.sendRoster(n.Address)
	}
	return nil
}

// takeRoster is for a list of keys that a node has kept, and that the hub has lost.
func (ms *Membership) takeRoster(signed []byte) error {
	roster, err := message.ReadRoster(signed, ms.keys.admin)
	if err != nil || roster.Version <= ms.keys.Roster().Version { // many nodes offer the same
		return err
	}
	return ms.SetRoster(signed)
}
