package hub

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// applicant is an enrolment whose signatures hold.
type applicant struct {
	*member
	invite  message.Invite
	expires int64
	// admission is set if a hub of this fleet has enrolled it before, and this one may have forgotten that.
	admission *message.Admission
}

// enrol takes an enrolment, before which may stand a line with the node's admission.
func (ms *Membership) enrol(m mqtt.Message) (job, error) {
	trust, signed, admission := ms.keys.Trust(), m.Payload, []byte(nil)
	if message.KindOf(signed) == message.KindAdmit {
		admission, signed, _ = bytes.Cut(signed, []byte("\n"))
	}
	e, invite, expires, err := message.ReadEnrolment(signed, trust.Admins.Founder)
	if err != nil {
		return nil, err
	}
	route, last := message.ParseTopic(ms.keys.fleet, m.Topic)
	if last != message.TopicUp || !message.IsRouteOf(e.Address(), route) {
		return nil, message.Misaddressed
	}
	a := applicant{member: &member{Enrolment: e, Signed: string(signed), Joined: time.Now().UTC()}, invite: invite, expires: expires}
	a.SharesLogin = route != e.Name
	// Only a hub that was restored or rebuilt can have forgotten a node.
	if earlier, err := trust.ReadAdmission(admission, e); err == nil && ms.out.epoch != "" && trust.Honours(earlier, a.Joined.Unix()) {
		a.admission, a.Joined, a.Upgraded = &earlier, earlier.Joined, true // a node that cannot encrypt keeps no admission
	}
	if known := ms.nodes.at(e.Address()); known != nil && !strings.HasSuffix(a.Signed, known.Signed) && !a.overrules(ms.nodes.copyOf(known), ms.out.epoch) {
		return nil, message.ForOldKey
	}
	return func(tx *bolt.Tx) error {
		refusal, err := ms.admit(tx, a)
		tx.OnCommit(func() { ms.answer(a.member, route, refusal) })
		return err
	}, nil
}

// answer sends the keys first, since a new node needs those to verify the ack.
// It goes through every broker, since the hub learns where a node is only from its statuses and reports.
func (ms *Membership) answer(m *member, route, refusal string) {
	if known := ms.nodes.at(m.Address()); known != nil {
		m = known
	}
	ms.out.sendBy(ms.out.brokers.all(), route, m, func() [][]byte {
		var admission []byte
		if key, named := ms.keys.signer(); named && refusal == "" {
			admission, _ = ms.keys.Trust().Admit(key.Signer, m.Enrolment, // it always encodes
				message.Admission{Joined: m.invited(), Epoch: ms.out.epoch, Enrolment: *message.BlobOf([]byte(m.Signed))})
		}
		return append(ms.keys.forNodes(), ms.out.ack(m.Address(), report.Ack{Re: m.Key.Fingerprint(), Refused: refusal}, admission))
	})
}

// admit stores an enrolment, or says why it is refused.
func (ms *Membership) admit(tx *bolt.Tx, a applicant) (refusal string, err error) {
	if ms.keys.Roster().RevocationOf(a.Enrolment) != nil {
		return memberState{Retired: view.Revoked}.refusal(), nil
	}
	same, namesake, related, err := namesakes(tx, a.Enrolment)
	if err != nil {
		return "", err
	}
	var uses int
	_ = invites.Get(tx, a.invite.Key.String(), &uses)
	switch {
	case related && a.overrules(&namesake, ms.out.epoch):
		return "", ms.reinstate(tx, a, same, &namesake)
	case same != nil:
		return same.refusal(), ms.rekey(tx, same, a.member)
	case related: // it uses no invite
		refusal, a.Invited = cmp.Or(ms.successionRefusal(a.member, &namesake), ms.nodes.quota.addressRefusal(tx, a.Enrolment)), namesake.invited()
	default:
		refusal = ms.inviteRefusal(a, &namesake, uses)
	}
	if refusal != "" {
		return refusal, nil
	}
	if namesake.Name != "" {
		err = ms.retire(tx, namesake.Address(), view.Replaced)
	}
	tx.OnCommit(func() {
		ms.nodes.add(a.member)
		if related {
			slog.Warn("a node was restored from a backup, or has repaired its database", "node", a.Address(), "was", namesake.Address())
		}
		slog.Info("a node has enrolled", "node", a.Address())
	})
	if !related {
		err = errors.Join(err, invites.Put(tx, a.invite.Key.String(), uses+1), ms.nodes.desired.noteEnrolment(tx, a))
	}
	return "", errors.Join(err, putJoined(tx, a.member))
}

func putJoined(tx *bolt.Tx, m *member) error {
	_, err := addEvent(tx, m.Address(), api.NodeEvent{Kind: api.EventJoined})
	return errors.Join(err, members.Put(tx, m.Address(), m))
}

// namesakes returns the stored member at an enrolment's address, or nil; the latest of its name; and whether any has its origin.
func namesakes(tx *bolt.Tx, e message.Enrolment) (same *member, latest member, related bool, _ error) {
	for _, encoded := range withPrefix(tx, members, e.Name+"/") {
		var other member
		if err := json.Unmarshal(encoded, &other); err != nil {
			return nil, latest, false, err
		}
		if other.Address() == e.Address() {
			same = &other
		}
		related = related || other.Origin() == e.Origin()
		if other.Retired != view.Replaced {
			latest = other
		}
	}
	return same, latest, related, nil
}

// reinstate gives a node its place back from a copy of its old card, and raises an alarm, since that copy may have been sent secrets.
func (ms *Membership) reinstate(tx *bolt.Tx, a applicant, same, impostor *member) (err error) {
	if impostor.Address() != a.Address() {
		err = ms.retire(tx, impostor.Address(), view.Replaced)
	}
	if same != nil {
		a.memberState = same.memberState
	}
	a.Retired, a.Upgraded, a.Status.Seq = "", true, 0
	a.Alarm = "a copy of this node's old keys had taken its place at the restored or rebuilt hub (change the secrets sent to it since)"
	tx.OnCommit(func() {
		ms.nodes.add(a.member)
		slog.Error("ALARM: "+a.Alarm, "node", a.Address())
	})
	var log logCopy
	err = errors.Join(err, logCopies.GetIfPresent(tx, a.Address(), &log))
	log.Alarm, log.Raised = a.Alarm, time.Now().UTC() // the copy may have added records of its own
	return errors.Join(err, logCopies.Put(tx, a.Address(), log), putJoined(tx, a.member))
}

// rekey takes a member's new keys, if its present ones have signed them.
func (ms *Membership) rekey(tx *bolt.Tx, stored, next *member) error {
	if stored.Retired != "" || !strings.HasSuffix(next.Signed, "\n"+stored.Signed) {
		return nil
	}
	stored.Enrolment, stored.Signed = next.Enrolment, next.Signed
	tx.OnCommit(func() {
		ms.nodes.rekey(next)
		slog.Info("a node has replaced its keys", "node", next.Address())
	})
	return members.Put(tx, stored.Address(), stored)
}
