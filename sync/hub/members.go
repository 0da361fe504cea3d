package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// Membership decides who belongs to the fleet: it enrols and revokes nodes, and takes what the admin signs about keys.
type Membership struct {
	db         *database
	keys       *Keys
	nodes      *Nodes
	commands   *Commands
	deliveries *deliveries
	out        *sender

	learning sync.Mutex // one change of the keys at a time; the only lock that is held around a transaction
}

// retire keeps a node's log, and ends all else that waits for it.
func (ms *Membership) retire(tx *bolt.Tx, address, how string) error {
	why := "its node has been " + how
	tx.OnCommit(func() { ms.deliveries.limitRoster(address, time.Now()) })
	var before memberState
	err := errors.Join(members.Get(tx, address, &before), ms.nodes.change(tx, address, func(s *memberState) { s.Retired = how }),
		ms.commands.settleWaiting(tx, address, report.Refused, func(view.Command) string { return why }))
	failTask := func(r *row[report.Task]) error {
		endTask(&r.Value, api.Failed, api.ExitHutch, why)
		return putTask(tx, r, "")
	}
	refuse := func(r *row[view.Command]) error {
		r.Value.State, r.Value.Reason = report.Refused, why
		return commandTable.put(tx, r)
	}
	err = errors.Join(err, taskTable.closeAll(tx, address, failTask), commandTable.closeAll(tx, address, refuse),
		proposalTable.closeAll(tx, address, func(r *row[view.SignedProposal]) error { return proposalTable.put(tx, r) }))
	if err == nil && before.Retired == "" {
		_, err = addEvent(tx, address, api.NodeEvent{Kind: api.EventLeft, Reason: how})
	}
	return err
}

// Revoke has this hub ignore a node. Unlike a revocation in the roster, that does not outlast a restore of the hub.
func (ms *Membership) Revoke(name string) error {
	n, err := ms.nodes.Find(name)
	if err != nil || n.State == view.Replaced {
		return err
	}
	return ms.db.commit(func(tx *bolt.Tx) error { return ms.retire(tx, n.Address, view.Revoked) })
}

// SetRoster is Learn for a list that has to be news.
func (ms *Membership) SetRoster(signed []byte) error {
	before := ms.keys.Trust()
	if err := ms.Learn(message.Proofs{Roster: string(signed)}); err != nil {
		return err
	}
	if now := ms.keys.Trust(); before.Proofs().Roster == string(signed) || now.Proofs().Roster != string(signed) {
		return invalid("the hub has version %d of the keys already: try again", now.Roster().Version)
	}
	return nil
}

// Learn takes whatever is newer than the hub has, from anyone, and sends it to every node.
// It locks out the nodes that are revoked, and what a dropped key has signed is not delivered.
func (ms *Membership) Learn(proofs message.Proofs) error {
	ms.learning.Lock()
	defer ms.learning.Unlock()
	before := ms.keys.Trust()
	trust, err := before.Merge(proofs, time.Now().Unix())
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if trust.Proofs().Equal(before.Proofs()) {
		return nil
	}
	told := ms.nodes.toTell(trust.Roster())
	if err := ms.db.commit(func(tx *bolt.Tx) error {
		ms.keys.set(trust) // within the transaction, so that no enrolment slips in behind it
		return errors.Join(storeProofs(tx, trust.Proofs()), ms.enforce(tx, trust.Roster()))
	}); err != nil {
		ms.keys.set(before)
		return err
	}
	for _, address := range told {
		ms.deliveries.sendRoster(address)
		if ms.nodes.refusal(ms.nodes.at(address)) != "" {
			ms.deliveries.limitRoster(address, time.Now().Add(time.Minute))
		}
	}
	return nil
}

// toTell returns the addresses that a new roster is for: the nodes that are not yet retired, and those that have yet to wipe themselves.
func (ns *Nodes) toTell(roster message.Roster) (addresses []string) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	for address, m := range ns.byAddress {
		if m.Retired == "" {
			addresses = append(addresses, address)
		} else if revocation := roster.RevocationOf(m.Enrolment); revocation != nil && revocation.Wipe && !m.Wiped {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (ms *Membership) enforce(tx *bolt.Tx, roster message.Roster) error {
	var revoked []string
	read := map[string]message.Invite{} // many nodes share one
	err := members.In(tx).ForEach(func(address, encoded []byte) error {
		var m member
		if err := json.Unmarshal(encoded, &m); err != nil || m.Retired != "" {
			return err
		}
		invite, known := read[inviteIn(m.Signed)]
		if !known {
			invite = ms.inviteOf(&m)
			read[inviteIn(m.Signed)] = invite
		}
		m.Issued = invite.Issued
		if roster.RevocationOf(m.Enrolment) != nil || roster.WithdrewBefore(invite, m.invited()) {
			revoked = append(revoked, string(address))
		}
		return nil
	})
	for _, address := range revoked {
		err = errors.Join(err, ms.retire(tx, address, view.Revoked))
	}
	return errors.Join(err, ms.commands.refuseWaiting(tx, func(c view.Command) string {
		if c.Key.Equal(roster.KeyOf(c.Signer)) {
			return ""
		}
		return fmt.Sprintf("the key of %s was revoked before the node had answered", c.Signer)
	}))
}

// inviteIn returns the last line of a signed enrolment.
func inviteIn(enrolment string) string { return enrolment[strings.LastIndexByte(enrolment, '\n')+1:] }

func (ms *Membership) inviteOf(m *member) message.Invite {
	invite, _, _ := message.ReadInvite([]byte(inviteIn(m.Signed)), ms.keys.Founder()) // it was verified when it was stored
	return invite
}

// Invites returns the tokens that nodes have enrolled with.
func (ms *Membership) Invites() (used []view.Invite, err error) {
	used, founder := []view.Invite{}, ms.keys.Founder()
	seen := map[string]bool{}
	for _, n := range ms.nodes.List(Selector{Retired: true}) {
		if signed := inviteIn(n.Enrolment); !seen[signed] {
			seen[signed] = true
			invite, _, err := message.ReadInvite([]byte(signed), founder)
			if err != nil {
				return nil, err
			}
			used = append(used, view.Invite{Signed: signed, Uses: get[int](ms.db, invites, invite.Key.String())})
		}
	}
	return used, nil
}
