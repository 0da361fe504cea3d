package link

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/sync/message"
)

// Token is all that a board needs to enrol.
type Token struct {
	Admin  message.Key    `json:"admin"`  // the key that founded the fleet
	Invite string         `json:"invite"` // signed by the admin
	Seed   []byte         `json:"seed"`   // of the invite's key
	Broker broker.Options `json:"broker"`
}

const tokenPrefix = "hutch1-"

// NewToken signs an invite that holds until a Unix time.
// Unless the admin's key founded the fleet, invite.By must lead to it.
func NewToken(admin message.Signer, invite message.Invite, expires int64, reach broker.Options) (Token, error) {
	founder := invite.By.Founder
	if founder == nil {
		founder = admin.Public()
	}
	public, private, _ := ed25519.GenerateKey(nil)
	invite.Key, invite.Admins = message.Key(public), invite.By.Signed
	signed, err := admin.Sign(message.Message{Fleet: founder.Fingerprint(), To: message.Hub, Kind: message.KindInvite, Expires: expires}, invite, nil)
	return Token{founder, string(signed), private.Seed(), reach}, err
}

// Text is the token as one word.
func (t Token) Text() string {
	encoded, _ := json.Marshal(t)
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(encoded)
}

// ParseToken takes one that a mail program has wrapped, too.
func ParseToken(word string) (t Token, err error) {
	word, marked := strings.CutPrefix(strings.Join(strings.Fields(text.Decode([]byte(word))), ""), tokenPrefix)
	encoded, err := base64.RawURLEncoding.DecodeString(word)
	if !marked || err != nil || json.Unmarshal(encoded, &t) != nil || len(t.Seed) != ed25519.SeedSize {
		return t, errors.New("that is not a whole token (give all that hutch hub invite printed)")
	}
	return t, nil
}

// What a node can opt in to when it joins.
const (
	AllowApply   = "apply"
	AllowPush    = "push"
	AllowUpgrade = "upgrade"
	AllowBrowser = "browser"
)

// Membership is a node's place in a fleet, with its private keys. Those are made on the node, and never leave it.
type Membership struct {
	Admin message.Key `json:"admin"` // the key that founded the fleet
	Name  string      `json:"name"`
	ownKeys
	Reach
	Allows []string `json:"allows,omitempty"`
	// MayShareLogin is unset in a node that the first release enrolled. Its broker's ACL may know only the topics with its name.
	MayShareLogin bool `json:"may_share_login,omitempty"`

	dir home.Dir // where it is stored
}

func membershipFile(dir home.Dir) durable.JSONFile {
	return durable.JSONFile{Path: dir.Path("fleet.json"), Format: 1, Spare: true}
}

// Enrol makes the keys of a node whose audit log has logKey. Without a name it gets the token's.
func (t Token) Enrol(name, logKey string, allows []string) (*Membership, error) {
	invite, _, err := message.ReadInvite([]byte(t.Invite), t.Admin)
	if err != nil {
		return nil, fmt.Errorf("the token is damaged: %w (get another with hutch hub invite)", err)
	}
	for _, allow := range allows {
		if known := []string{AllowApply, AllowPush, AllowUpgrade, AllowBrowser}; !slices.Contains(known, allow) {
			return nil, fmt.Errorf("a node cannot allow %q (%s)", text.Clip(allow, 40), text.Hint(allow, known))
		}
	}
	public, private, _ := ed25519.GenerateKey(nil)
	if name == "" && invite.Count > 0 {
		name = invite.Name + "-" + message.Key(public).Fingerprint()[:6]
	}
	name = cmp.Or(name, invite.Name)
	identity, err := age.GenerateX25519Identity()
	if err := cmp.Or(err, invite.Admits(name), t.Broker.Check()); err != nil {
		return nil, err
	}
	signed, err := message.Signer{Name: message.ByInvite, Key: ed25519.NewKeyFromSeed(t.Seed)}.Sign(
		message.Message{Fleet: t.Admin.Fingerprint(), To: message.Hub, Kind: message.KindEnrol},
		message.Enrolment{Name: name, Key: message.Key(public), LogKey: logKey, Age: identity.Recipient().String(), Encrypts: true}, []byte(t.Invite))
	keys := ownKeys{keyPair: keyPair{private.Seed(), identity.String(), string(signed)}}
	return &Membership{Admin: t.Admin, Name: name, ownKeys: keys, Reach: Reach{Broker: t.Broker}, Allows: allows, MayShareLogin: true}, err
}

// Joined returns the membership of the node in dir, or nil if it has none.
func Joined(dir home.Dir) (*Membership, error) {
	const remedy = "put it back, or join again with a new token"
	m, file := &Membership{dir: dir}, membershipFile(dir)
	switch err := file.Load(m); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, durable.ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w (%s)", err, remedy)
	case len(m.Seed) != ed25519.SeedSize, len(m.latest().Seed) != ed25519.SeedSize:
		return nil, fmt.Errorf("%s: it has no key (%s)", file.Path, remedy)
	}
	return m, nil
}

// CameBy reports whether the node enrolled with this token.
func (m *Membership) CameBy(t Token) bool { return strings.HasSuffix(m.Enrolment, "\n"+t.Invite) }

// Save makes it the membership of the node in dir.
func (m *Membership) Save(dir home.Dir) error {
	m.dir = dir
	return membershipFile(dir).Save(m)
}

// changing keeps one change of a membership from undoing another.
var changing sync.Mutex

// ChangeMembership edits the stored membership of the node in dir. A Membership in memory stays as it is.
func ChangeMembership(dir home.Dir, edit func(*Membership)) error {
	changing.Lock()
	defer changing.Unlock()
	m, err := Joined(dir)
	if m == nil {
		return cmp.Or(err, errors.New("the node is in no fleet"))
	}
	edit(m)
	return m.Save(dir)
}

// Forget removes the membership of the node in dir.
func Forget(dir home.Dir) error {
	return errors.Join(membershipFile(dir).Remove(), durable.Sync(string(dir)))
}

// Signer signs under the node's address.
func (m *Membership) Signer() message.Signer {
	e, _, _, _ := message.ReadEnrolment([]byte(m.Enrolment), m.Admin) // Open refuses one that does not verify
	return m.signer(e.Address())
}
