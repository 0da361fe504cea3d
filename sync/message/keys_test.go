package message

import (
	"crypto/ed25519"
	"testing"
)

func TestOnlyANodesOwnKeyNamesItsSuccessor(t *testing.T) {
	signer := func() Signer {
		_, private, _ := ed25519.GenerateKey(nil)
		return Signer{Key: private}
	}
	admin, invited, first, second, third := signer(), signer(), signer(), signer(), signer()
	sign := func(by Signer, kind Kind, body any, data []byte) []byte {
		signed, err := by.Sign(Message{Fleet: admin.Public().Fingerprint(), To: Hub, Kind: kind}, body, data)
		if err != nil {
			t.Fatal(err)
		}
		return signed
	}
	invite := sign(admin, KindInvite, Invite{Name: "pi", Key: invited.Public(), Count: 2}, nil)
	origin := Enrolment{Name: "pi-1", Key: first.Public(), LogKey: "log"}
	enrolled, next := sign(invited, KindEnrol, origin, invite), origin.Successor(second.Public())
	twice := sign(second, KindEnrol, next.Successor(third.Public()), sign(first, KindEnrol, next, enrolled))
	if e, _, _, err := ReadEnrolment(twice, admin.Public()); err != nil || e.Address() != "pi-1/"+third.Public().Fingerprint() ||
		e.Origin() != origin.Origin() {
		t.Errorf("after two restores: %+v, %v", e, err)
	}

	renamed, relogged := next, next
	renamed.Name, relogged.LogKey = "pi-2", "other"
	for what, signed := range map[string][]byte{
		"a stranger's signature":       sign(third, KindEnrol, next, enrolled),
		"the invite's signature":       sign(invited, KindEnrol, next, enrolled),
		"a past that is only claimed":  sign(invited, KindEnrol, next, invite),
		"a past that is left out":      sign(first, KindEnrol, Enrolment{Name: "pi-1", Key: second.Public(), LogKey: "log"}, enrolled),
		"another name":                 sign(first, KindEnrol, renamed, enrolled),
		"another log":                  sign(first, KindEnrol, relogged, enrolled),
		"an invite with no enrolment":  invite,
		"an empty line before a whole": append([]byte("\n"), enrolled...),
	} {
		if _, _, _, err := ReadEnrolment(signed, admin.Public()); err == nil {
			t.Errorf("%s was taken", what)
		}
	}
}
