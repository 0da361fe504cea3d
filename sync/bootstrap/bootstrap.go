// Package bootstrap writes and reads hub.json, which is all that a hub needs for its first start.
// It is apart from the hub so that hutch hub init need not link that.
package bootstrap

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/sync/message"
)

// Hub is the content of hub.json.
type Hub struct {
	Admin  message.Key    `json:"admin"`
	Seed   []byte         `json:"seed"` // of the hub's own key
	Broker broker.Options `json:"broker"`
	Roster string         `json:"roster"` // the first; later ones are in the database
}

func hubFile(dir home.Dir) durable.JSONFile {
	return durable.JSONFile{Path: dir.Path("hub.json"), Format: 1}
}

// InitHub makes a new fleet's hub in dir, which can then be moved to another machine.
func InitHub(dir home.Dir, admin message.Signer, reach broker.Options) error {
	file := hubFile(dir)
	if _, err := os.Stat(file.Path); err == nil {
		return fmt.Errorf("%s holds a hub already (use another HUTCH_HOME for another fleet)", dir)
	}
	public, private, _ := ed25519.GenerateKey(nil)
	roster, err := admin.Sign(message.Message{Fleet: admin.Public().Fingerprint(), To: message.Anyone, Kind: message.KindKeys},
		message.Roster{Version: 1, Hub: message.Key(public)}, nil)
	if err := errors.Join(err, reach.Check()); err != nil {
		return err
	}
	return errors.Join(dir.Make(), file.Save(Hub{admin.Public(), private.Seed(), reach, string(roster)}))
}

// LoadHub reads the hub.json in dir.
func LoadHub(dir home.Dir) (hub Hub, err error) {
	file := hubFile(dir)
	switch err := file.Load(&hub); {
	case errors.Is(err, fs.ErrNotExist):
		return Hub{}, fmt.Errorf("there is no hub in %s (make one with hutch hub init, or move that folder here)", dir)
	case err != nil:
		return Hub{}, err
	case len(hub.Seed) != ed25519.SeedSize:
		return Hub{}, fmt.Errorf("%s %w", file.Path, durable.ErrBadJSON)
	}
	return hub, nil
}
