// Package operator is a person's side of a fleet: their key, and their calls to
// the hub. It believes what the hub says of a node only where a signature proves it.
package operator

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/message"
)

const (
	folder  = "operator"
	keyFile = "key.pem"
)

func profileFile(dir home.Dir) durable.JSONFile {
	return durable.JSONFile{Path: dir.Path(folder, "profile.json"), Format: 1}
}

// Profile is what an operator knows of a fleet.
type Profile struct {
	Name  string      `json:"name"`
	Admin message.Key `json:"admin"`
	Hub   string      `json:"hub,omitempty"` // its URL, unless it runs in this home
	HubCA string      `json:"hub_ca,omitempty"`

	// These are the admin's.
	Broker broker.Options `json:"broker,omitzero"` // for tokens, so without the hub's own credentials
	Keys   string         `json:"keys,omitempty"`  // the latest roster, as signed
}

// Identity is an operator with their private key.
type Identity struct {
	Profile
	Signer message.Signer
	home   home.Dir
}

// New makes a key. Without an Admin in p, it is the admin's of a new fleet. Save keeps it.
func New(dir home.Dir, p Profile) *Identity {
	_, private, _ := ed25519.GenerateKey(nil)
	id := &Identity{p, message.Signer{Name: p.Name, Key: private}, dir}
	if p.Admin == nil {
		id.Admin = id.Signer.Public()
	}
	return id
}

// ErrNoKey means that the caller is no operator.
var ErrNoKey = errors.New("you have no key for a fleet")

// Load reads the identity in dir.
func Load(dir home.Dir) (*Identity, error) {
	id := &Identity{home: dir}
	err := profileFile(dir).Load(&id.Profile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s (make a fleet with hutch hub init, or a key for one with hutch fleet keys new)", ErrNoKey, dir)
	}
	undecodable := errors.Is(err, durable.ErrBadJSON) || errors.Is(err, durable.ErrNewerFormat)
	encoded, keyErr := os.ReadFile(dir.Path(folder, keyFile))
	if err := errors.Join(err, keyErr); err != nil && !undecodable {
		return nil, err
	}
	var key any
	if block, _ := pem.Decode(encoded); block != nil {
		key, _ = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	private, ok := key.(ed25519.PrivateKey)
	if undecodable || !ok {
		return nil, fmt.Errorf("%s is damaged, or from a newer hutch (put back a copy)", dir.Path(folder))
	}
	id.Signer = message.Signer{Name: id.Name, Key: private}
	return id, nil
}

// Save writes the key as PEM, which openssl can sign with too.
func (id *Identity) Save() error {
	key, err := x509.MarshalPKCS8PrivateKey(id.Signer.Key)
	if err := errors.Join(err, id.home.Make(), durable.Mkdir(id.home.Path(folder))); err != nil {
		return err
	}
	if err := durable.WriteFile(id.home.Path(folder, keyFile), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})); err != nil {
		return err
	}
	return profileFile(id.home).Save(id.Profile)
}

// Fleet is the fleet's id.
func (id *Identity) Fleet() string { return id.Admin.Fingerprint() }

// NeedAdmin refuses anyone else.
func (id *Identity) NeedAdmin() error {
	if id.Name != message.Admin {
		return fmt.Errorf("only the fleet's admin can do that, and you are %s", id.Name)
	}
	return nil
}

// HubDir is the folder of a hub that runs in a home.
func HubDir(dir home.Dir) home.Dir { return home.Dir(dir.Path("hub")) }
