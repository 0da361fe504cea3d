package message

import (
	"slices"
	"time"
)

// Proofs is a Trust as it is stored and sent: only what was signed.
type Proofs struct {
	Admins []string `json:"admins,omitempty"`
	Roster string   `json:"keys,omitempty"`
	HubKey string   `json:"hub_key,omitempty"`
}

// Equal reports whether they are the same messages.
func (p Proofs) Equal(other Proofs) bool {
	return p.Roster == other.Roster && p.HubKey == other.HubKey && slices.Equal(p.Admins, other.Admins)
}

// Trust is the latest that a node, a hub or an operator knows of a fleet's keys. Each can learn from any other, in any
// order, since all of it is signed. What a former admin signed holds until it is replaced, but no more of it is taken.
type Trust struct {
	Admins Admins

	roster held[Roster]
	hubKey held[HubKey]
}

// held is a verified message.
type held[Body any] struct {
	body   Body
	signed string
	by     Admins
}

func readHeld[Body any](signed string, founder Key, kind Kind) (h held[Body], err error) {
	if signed == "" {
		return h, nil
	}
	body, o, by, err := ReadByAdmin[Body]([]byte(signed), founder, Anyone, kind)
	if err != nil {
		return h, err
	}
	return held[Body]{body, string(o.JWS), by}, nil
}

// NewTrust takes up proofs that the caller has stored itself. After an error, the Trust knows the founder alone.
func NewTrust(founder Key, stored Proofs) (t Trust, err error) {
	if t.Admins, err = ReadAdmins(founder, stored.Admins); err == nil {
		t.roster, err = readHeld[Roster](stored.Roster, founder, KindKeys)
	}
	if err == nil {
		t.hubKey, err = readHeld[HubKey](stored.HubKey, founder, KindHubKey)
	}
	if err != nil {
		return Trust{Admins: Admins{Founder: founder, Admin: founder}}, err
	}
	return t.WithAdmins(t.roster.by).WithAdmins(t.hubKey.by), nil
}

// Proofs returns what NewTrust and Merge take.
func (t Trust) Proofs() Proofs { return Proofs{t.Admins.Signed, t.roster.signed, t.hubKey.signed} }

// WithAdmins takes handovers, if they supersede the known ones.
func (t Trust) WithAdmins(a Admins) Trust {
	if a.Supersedes(t.Admins) {
		t.Admins = a
	}
	return t
}

// IsAdmin reports whether the handovers lead to the present admin's key.
func (t Trust) IsAdmin(by Admins) bool { return by.Admin.Equal(t.Admins.Admin) }

// Roster returns the list with the admin at its head, and the hub's present key. Its version is 0 until one has arrived.
func (t Trust) Roster() Roster {
	r := t.roster.body
	r.HubKey = t.hub().body
	r.Operators = append([]Operator{{Name: Admin, Key: t.Admins.Admin, Roles: []Role{RoleAdmin, RoleDispatch, RoleApprove}}}, r.Operators...)
	return r
}

// RosterBy is the fingerprint of the key that signed the list. Versions compare only under one key.
func (t Trust) RosterBy() string { return t.roster.by.Admin.Fingerprint() }

// Hub returns the hub's key, or nil if that is not yet known.
func (t Trust) Hub() Key { return t.hub().body.Hub }

// hub returns the later of the two messages that name the hub's key.
func (t Trust) hub() held[HubKey] {
	listed := held[HubKey]{t.roster.body.HubKey, t.roster.signed, t.roster.by}
	if listed.signed != "" && (t.hubKey.signed == "" || t.outranks(listed.by, listed.body.Since, t.hubKey.by, t.hubKey.body.Since)) {
		return listed
	}
	return t.hubKey
}

// LacksHubKey reports whether the roster has arrived without the message that names the same key by itself.
func (t Trust) LacksHubKey() bool { return t.hub().signed != t.hubKey.signed }

// outranks compares two messages by their signers and, under one signer, by their numbers.
func (t Trust) outranks(by Admins, number int64, otherBy Admins, otherNumber int64) bool {
	if by.Admin.Equal(otherBy.Admin) {
		return number > otherNumber
	}
	return otherBy.Admin == nil || t.IsAdmin(by) || !t.IsAdmin(otherBy) && by.Supersedes(otherBy)
}

// Take learns from a roster or a hub's key. It returns Replayed for one that is out of date, and then t as it was.
func (t Trust) Take(signed []byte) (Trust, error) { return t.take(string(signed), false) }

func (t Trust) take(signed string, inherit bool) (next Trust, err error) {
	next = t
	var by Admins
	var newer bool
	if KindOf([]byte(signed)) == KindHubKey {
		next.hubKey, err = readHeld[HubKey](signed, t.Admins.Founder, KindHubKey)
		by, inherit = next.hubKey.by, false
		newer = t.WithAdmins(by).outranks(by, next.hubKey.body.Since, t.hubKey.by, t.hubKey.body.Since)
	} else {
		next.roster, err = readHeld[Roster](signed, t.Admins.Founder, KindKeys)
		by = next.roster.by
		newer = t.WithAdmins(by).outranks(by, next.roster.body.Version, t.roster.by, t.roster.body.Version)
	}
	next = next.WithAdmins(by)
	switch {
	case err != nil:
		return t, err
	case next.Proofs().Equal(t.Proofs()):
		return t, nil
	case !newer, !inherit && !next.IsAdmin(by):
		return t, Replayed
	}
	return next, nil
}

// inherits reports whether former admins are believed. Only the admin can say so.
func (t Trust) inherits(now int64) bool { return t.IsAdmin(t.hub().by) && now < t.hub().body.Inherits }

// Merge learns what it can from another's proofs, and passes over what is out of date. It is for hubs and operators:
// unlike a node, they may inherit a former admin's roster. An operator gives 0 as now, since the hub has judged the time.
func (t Trust) Merge(p Proofs, now int64) (Trust, error) {
	admins, err := ReadAdmins(t.Admins.Founder, p.Admins)
	if err != nil {
		return t, err
	}
	next := t.WithAdmins(admins)
	for _, signed := range []string{p.HubKey, p.Roster} {
		if signed == "" {
			continue
		}
		if next, err = next.take(signed, next.inherits(now)); err != nil && FaultOf(err) != Replayed {
			return t, err
		}
	}
	return next, nil
}

// highestNumber bounds the version and the time that a new admin takes over, since a thief may have used up the numbers.
const highestNumber = 1 << 50

// NextHubKey is what the admin signs to name another key for the hub.
func (t Trust) NextHubKey(key Key, now time.Time) HubKey {
	next := t.hub().body
	if !t.IsAdmin(t.hub().by) {
		next.Since = min(next.Since, highestNumber)
	}
	next.Hub, next.Since = key, max(now.UnixMilli(), next.Since+1)
	return next
}

// SignHubKey returns the Trust in which the admin has named the hub's key.
func (t Trust) SignHubKey(admin Signer, key HubKey) (Trust, error) {
	key.Admins = t.Admins.Signed
	signed, err := admin.Sign(Message{Fleet: t.Admins.Fleet(), To: Anyone, Kind: KindHubKey}, key, nil)
	if err == nil {
		t.hubKey, err = readHeld[HubKey](string(signed), t.Admins.Founder, KindHubKey)
	}
	return t, err
}

// SignRoster returns the Trust in which the admin has signed the next version of a list from Roster, and its hub's key.
func (t Trust) SignRoster(admin Signer, r Roster) (Trust, error) {
	if !t.IsAdmin(t.roster.by) {
		r.Version = min(max(r.Version, 0), highestNumber)
	}
	if !t.IsAdmin(t.hub().by) {
		r.Since = min(r.Since, highestNumber)
	}
	r.Version++
	r.Admins = t.Admins.Signed
	r.Operators = slices.DeleteFunc(slices.Clone(r.Operators), func(o Operator) bool { return o.Name == Admin })
	signed, err := admin.Sign(Message{Fleet: t.Admins.Fleet(), To: Anyone, Kind: KindKeys}, r, nil)
	if err == nil && len(signed) > MaxEncryptable {
		err = Oversized
	}
	if err == nil {
		t.roster, err = readHeld[Roster](string(signed), t.Admins.Founder, KindKeys)
	}
	if err != nil || t.IsAdmin(t.hubKey.by) && t.hubKey.body.Since == r.Since {
		return t, err
	}
	return t.SignHubKey(admin, r.HubKey)
}
