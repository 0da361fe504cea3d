package message

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
)

// Recovery is the name under which the recovery key signs. No operator's name has a slash.
const Recovery = "admin/recovery"

// maxHandovers bounds the work of checking a message, and the size of a token.
const maxHandovers = 32

// Handover names the fleet's next admin key. The admin or the recovery key signs it.
type Handover struct {
	After string `json:"after,omitempty"` // the SHA-256 of the handover before
	Admin Key    `json:"admin"`
	// Recovery sets the recovery key. Once there is one, only that can.
	Recovery Key `json:"recovery,omitempty"`
	// Time orders the uses of one recovery key.
	Time int64 `json:"time,omitempty"`
}

// Admins leads from the key that founded a fleet to its admin's.
type Admins struct {
	Founder, Admin Key
	Recovery       Key      // nil if the fleet has none
	Signed         []string // the handovers, oldest first

	ranks  []int64 // of each handover, against another that follows the same one
	former []Key   // the admin's key before each handover
	anchor int     // how many handovers there are up to the one that set Recovery
}

// ReadAdmins verifies a fleet's handovers.
func ReadAdmins(founder Key, handovers []string) (a Admins, err error) {
	a = Admins{Founder: founder, Admin: founder}
	for _, signed := range handovers {
		if a, err = a.extend(signed); err != nil {
			return Admins{}, err
		}
	}
	return a, nil
}

// Fleet is the fleet's id.
func (a Admins) Fleet() string { return a.Founder.Fingerprint() }

func (a Admins) last() string {
	if len(a.Signed) == 0 {
		return ""
	}
	return BlobOf([]byte(a.Signed[len(a.Signed)-1])).SHA256
}

func (a Admins) extend(signed string) (Admins, error) {
	o, err := Open([]byte(signed), a.Fleet(), Anyone, func(signer string) Key { return map[string]Key{Admin: a.Admin, Recovery: a.Recovery}[signer] })
	if err != nil {
		return a, err
	}
	var h Handover
	if o.Kind != KindHandover || json.Unmarshal(o.Body, &h) != nil || h.Admin == nil || h.After != a.last() {
		return a, Malformed
	}
	var rank int64
	switch byRecovery := o.Signer == Recovery; {
	case !byRecovery && len(a.Signed) >= maxHandovers, len(a.Signed) >= 2*maxHandovers:
		return a, errors.New("the admin's key has been replaced too often (replace it with the recovery key, which starts the count again)")
	case !byRecovery && h.Recovery != nil && a.Recovery != nil, byRecovery && a.anchor != len(a.Signed):
		return a, WronglySigned
	case byRecovery && h.Recovery != nil:
		rank = math.MaxInt64 // so that a recovery key is worthless once it has been replaced
	case byRecovery:
		rank = min(max(h.Time, 1), latestExpiry)
	}
	a.former = append(slices.Clip(a.former), a.Admin)
	a.Admin, a.Signed, a.ranks = h.Admin, append(slices.Clip(a.Signed), signed), append(slices.Clip(a.ranks), rank)
	if h.Recovery != nil {
		a.Recovery, a.anchor = h.Recovery, len(a.Signed)
	}
	return a, nil
}

// HandOver adds a handover. One by the recovery key follows that which set the key, and so undoes all that came after.
func (a Admins) HandOver(by Signer, h Handover) (_ Admins, err error) {
	if by.Name == Recovery {
		if a.anchor < len(a.ranks) {
			h.Time = max(h.Time, a.ranks[a.anchor]+1)
		}
		if a, err = ReadAdmins(a.Founder, a.Signed[:a.anchor]); err != nil {
			return a, err
		}
	}
	h.After = a.last()
	signed, err := by.Sign(Message{Fleet: a.Fleet(), To: Anyone, Kind: KindHandover}, h, nil)
	if err != nil {
		return a, err
	}
	return a.extend(string(signed))
}

// Supersedes reports whether a goes on from b, or overrules it with the recovery key.
func (a Admins) Supersedes(b Admins) bool {
	for i := range min(len(a.Signed), len(b.Signed)) {
		if a.Signed[i] != b.Signed[i] {
			return a.ranks[i] > b.ranks[i]
		}
	}
	return len(a.Signed) > len(b.Signed)
}

// Continues reports whether the admin's key is b's, or follows from it with no use of the recovery key. If not, b's may have been a thief's.
func (a Admins) Continues(b Admins) bool {
	key := a.Admin
	for i := len(a.ranks) - 1; i >= 0 && a.ranks[i] == 0 && !key.Equal(b.Admin); i-- {
		key = a.former[i]
	}
	return key.Equal(b.Admin)
}

// ReadByAdmin opens a message whose body lists the handovers that lead to its signer. That may be a former admin.
func ReadByAdmin[Body any](signed []byte, founder Key, receiver string, kind Kind) (body Body, o *Opened, by Admins, err error) {
	var claimed struct{ Admins []string }
	_ = decodeBody(signed, &claimed) // Read says what is wrong with it
	if by, err = ReadAdmins(founder, claimed.Admins); err != nil {
		return body, nil, by, err
	}
	body, o, err = Read[Body](signed, by.Fleet(), receiver, kind, by.Admin)
	return body, o, by, err
}
