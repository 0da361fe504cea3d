package link

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// rosterBucket holds the node's message.Proofs, and its admission.
var rosterBucket = store.Declare("roster")

const (
	rosterKey    = "roster"
	hubKeyKey    = "hub-key"
	adminsKey    = "admins"
	admissionKey = "admission"
)

// Keyring has the node's own keys, and what it knows of the fleet's. It is safe for concurrent use.
type Keyring struct {
	// Set by openKeyring.
	log   *audit.DB
	fleet string
	dir   home.Dir
	self  message.Enrolment // for its address and origin, which no rotation changes

	changed notify.Signal

	mu        sync.Mutex
	own       ownKeys
	signer    message.Signer          // from own
	readers   []message.DecryptionKey // from own
	trust     message.Trust
	roster    message.Roster // trust's
	admission []byte
}

func openKeyring(log *audit.DB, member *Membership, self message.Enrolment, invitedBy message.Admins) (*Keyring, error) {
	k := &Keyring{log: log, fleet: member.Admin.Fingerprint(), dir: member.dir, self: self}
	k.use(member.ownKeys)
	var proofs message.Proofs
	err := log.View(func(tx *bolt.Tx) error {
		stored := rosterBucket.In(tx)
		proofs = message.Proofs{Roster: string(stored.Get([]byte(rosterKey))), HubKey: string(stored.Get([]byte(hubKeyKey)))}
		proofs.Admins, k.admission = strings.Fields(string(stored.Get([]byte(adminsKey)))), bytes.Clone(stored.Get([]byte(admissionKey)))
		return nil
	})
	trust, _ := message.NewTrust(member.Admin, proofs) // without proofs it knows the admin alone, and the hub sends them again
	k.trust = trust.WithAdmins(invitedBy)
	k.roster = k.trust.Roster()
	return k, err
}

// Roster is the present list of keys.
func (k *Keyring) Roster() message.Roster {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.roster
}

// Trust is all that the admin has signed.
func (k *Keyring) Trust() message.Trust {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.trust
}

// revocation returns nil unless the admin has revoked this node.
func (k *Keyring) revocation() *message.Revocation { return k.Roster().RevocationOf(k.self) }

// Revoked reports whether the admin has revoked this node.
func (k *Keyring) Revoked() bool { return k.revocation() != nil }

// learn takes a roster or the hub's key, and reports whether the admin or the hub has another key than the node knew.
func (k *Keyring) learn(signed []byte) (rotated bool, err error) {
	k.mu.Lock()
	before := k.trust
	trust, err := before.Take(signed)
	k.trust, k.roster = trust, trust.Roster() // it holds at once, even if the disk fails: it may revoke a key
	k.mu.Unlock()
	if trust.Proofs().Equal(before.Proofs()) {
		return false, err // any report tells the hub which version the node has
	}
	defer k.changed.Raise()
	if err := k.log.Commit(func(tx *audit.Tx) error { return storeTrust(tx, before, trust) }); err != nil {
		slog.Error("store the fleet's keys", "error", err)
	}
	return before.Hub() != nil && (!before.Hub().Equal(trust.Hub()) || !before.IsAdmin(trust.Admins)), nil
}

func storeTrust(tx *audit.Tx, before, now message.Trust) (err error) {
	proofs := now.Proofs()
	var changes []string
	if proofs.Roster != before.Proofs().Roster {
		changes = append(changes, fmt.Sprint("version ", now.Roster().Version))
	}
	if !before.IsAdmin(now.Admins) {
		changes = append(changes, "the admin's key is "+now.Admins.Admin.Fingerprint())
	}
	if before.Hub() != nil && !before.Hub().Equal(now.Hub()) {
		changes = append(changes, "the hub's key is "+now.Hub().Fingerprint())
	}
	if len(changes) > 0 {
		tx.Record(audit.Record{
			Kind: audit.Fleet, Principal: principalOf(message.Admin), Method: string(message.KindKeys), State: string(report.Done),
			Detail: strings.Join(changes, ", "),
		})
	}
	for key, value := range map[string]string{rosterKey: proofs.Roster, hubKeyKey: proofs.HubKey, adminsKey: strings.Join(proofs.Admins, "\n")} {
		err = errors.Join(err, rosterBucket.In(tx.Tx).Put([]byte(key), []byte(value)))
	}
	return err
}

// present is the key that the hub is known to have.
func (k *Keyring) present() message.Signer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.signer
}

func (k *Keyring) sign(kind message.Kind, id string, body any, data []byte) ([]byte, error) {
	return k.present().Sign(message.Message{Fleet: k.fleet, To: message.Hub, Kind: kind, ID: id}, body, data)
}

// encrypt fails until the hub's key is known, so nothing that passes through here is ever sent in clear.
func (k *Keyring) encrypt(signed []byte) ([]byte, error) {
	return message.Encrypt(signed, k.fleet, k.Roster().Hub)
}

// decrypt lets clear text through, since an operator may publish a command straight to the broker.
func (k *Keyring) decrypt(payload []byte) ([]byte, error) {
	if !message.IsEncrypted(payload) {
		return payload, nil
	}
	k.mu.Lock()
	readers := k.readers
	k.mu.Unlock()
	return message.Decrypt(payload, k.fleet, readers...)
}

// enrolment returns the node's latest, ready to publish, and the id that its ack will answer.
func (k *Keyring) enrolment() (id string, payload []byte) {
	k.mu.Lock()
	latest, admission := k.own.latest(), k.admission
	k.mu.Unlock()
	id, payload = latest.signer("").Public().Fingerprint(), []byte(latest.Enrolment)
	whole := payload
	if len(admission) > 0 && len(admission)+len(payload) < message.MaxEncryptable {
		whole = slices.Concat(admission, []byte("\n"), payload)
	}
	if encrypted, err := k.encrypt(whole); err == nil {
		return id, encrypted
	}
	return id, payload // a new node learns the hub's key from the answer; this has only public keys
}

// needsEnrolment reports whether the node has new keys to show, or lacks the admission of the present hub.
func (k *Keyring) needsEnrolment() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	admission, err := k.trust.ReadAdmission(k.admission, k.self)
	return k.own.Next != nil || err != nil || !k.trust.IsCurrent(admission)
}

// welcome takes the hub's answer to the enrolment with an id.
func (k *Keyring) welcome(id string, admission []byte) error {
	if err := k.promote(id); err != nil {
		return err
	}
	return k.log.Commit(func(tx *audit.Tx) error {
		if len(admission) == 0 {
			return nil
		}
		k.mu.Lock()
		k.admission = admission
		k.mu.Unlock()
		return rosterBucket.In(tx.Tx).Put([]byte(admissionKey), admission)
	})
}
