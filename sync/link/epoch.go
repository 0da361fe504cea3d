package link

import (
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/message"
)

// NewEpoch gives the membership in an unpacked backup a new key, which the old one signs. The node has
// forgotten which commands it obeyed since the backup, and none of those holds for its new address.
// It returns that address, or "" for a node that is in no fleet.
func NewEpoch(dir home.Dir) (address string, err error) {
	m, err := Joined(dir)
	if m == nil {
		return "", err
	}
	old, _, _, err := message.ReadEnrolment([]byte(m.Enrolment), m.Admin)
	if err != nil {
		return "", fmt.Errorf("the node's enrolment: %w (restore it with --alone, and join again)", err)
	}
	public, private, _ := ed25519.GenerateKey(nil)
	predecessor := message.Signer{Name: message.ByPredecessor, Key: m.Signer().Key}
	enrol := message.Message{Fleet: m.Admin.Fingerprint(), To: message.Hub, Kind: message.KindEnrol}
	signed, err := predecessor.Sign(enrol, old.Successor(message.Key(public)), []byte(m.Enrolment))
	if err != nil {
		return "", err
	}
	if len(signed) > message.MaxSize/2 {
		return "", errors.New("the node has been restored too often for one enrolment (restore it with --alone, and join again)")
	}
	m.Seed, m.Enrolment = private.Seed(), string(signed)
	return m.Signer().Name, m.Save(dir)
}
