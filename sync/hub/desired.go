package hub

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
)

const (
	statements store.Bucket = "desired"  // a group of desired.Set: its statements
	rollouts   store.Bucket = "rollouts" // a deployment's name: rollout
)

// Desired keeps the admin's statements: deployments, labels and sealed secrets.
type Desired struct {
	db   *database
	keys *Keys

	mu      sync.Mutex // taken after Nodes.mu
	set     desired.Set
	invites map[string]message.Invite // as read from their signed form
}

func (d *Desired) load(tx *bolt.Tx) error {
	return statements.In(tx).ForEach(func(_, encoded []byte) error { return d.set.Load(encoded, d.keys.Founder()) })
}

// Take keeps those of the admin's statements that are news, all in one commit.
func (d *Desired) Take(signed []string) error {
	var read []desired.Statement
	for _, one := range signed {
		st, err := desired.Read(one, d.keys.Founder())
		if err != nil {
			return invalid("%v", err)
		}
		read = append(read, st)
	}
	return d.db.commit(func(tx *bolt.Tx) error { return d.store(tx, read...) })
}

// store also writes what was no news, since the commit that brought it may have failed.
func (d *Desired) store(tx *bolt.Tx, read ...desired.Statement) (err error) {
	admins := d.keys.Trust().Admins
	d.mu.Lock()
	defer d.mu.Unlock()
	d.set = maps.Clone(d.set) // snapshots stay as they are
	for _, st := range read {
		_ = d.set.Take(st, admins) // what is out of date is passed over
		err = errors.Join(err, statements.In(tx).Put([]byte(st.Group()), d.set.Encode(st.Group())))
	}
	tx.OnCommit(d.db.changed.Raise)
	return err
}

// noteEnrolment keeps the labels of a node's token, for the later boards of its name.
func (d *Desired) noteEnrolment(tx *bolt.Tx, a applicant) error {
	if len(a.invite.Labels) == 0 {
		return nil
	}
	if st, err := desired.Read(a.Signed, d.keys.Founder()); err == nil {
		return d.store(tx, st)
	}
	return nil // it is too long to pass on, so the node's labels end with it
}

// Snapshot is not to be changed.
func (d *Desired) Snapshot() desired.Set {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.set
}

// describe returns a member as its signatures describe it, and the labels that the admin has given it.
func (d *Desired) describe(m *member) (desired.Node, map[string]string) {
	signed, founder := inviteIn(m.Signed), d.keys.Founder()
	d.mu.Lock()
	defer d.mu.Unlock()
	invite, known := d.invites[signed]
	if !known {
		invite, _, _ = message.ReadInvite([]byte(signed), founder) // it was verified when it was stored
		d.invites[signed] = invite
	}
	n := desired.Node{Enrolment: m.Enrolment, Invite: invite}
	return n, d.set.Labels(n)
}

// addBlobs notes the data that nodes may need. That of a removed deployment stays for a month, for a rollback.
func (d *Desired) addBlobs(needed map[string]bool) {
	const afterRemoval = 30 * 24 * time.Hour
	set := d.Snapshot()
	for _, name := range set.Names() {
		latest, _ := set.Latest(name)
		blobs := latest.Deployment.Blobs()
		if previous, has := set.Previous(name); has && (!latest.Deployment.Removed || time.Since(time.UnixMilli(latest.Serial)) < afterRemoval) {
			blobs = append(blobs, previous.Deployment.Blobs()...)
		}
		for _, blob := range blobs {
			needed[blob.SHA256] = true
		}
	}
}

func (c *call) takeDesired() (any, error) {
	const mostBytes = 64 << 20
	var signed []string
	if err := json.NewDecoder(io.LimitReader(c.Request.Body, mostBytes)).Decode(&signed); err != nil {
		return nil, invalid("give a JSON list of signed statements, of at most %d MiB: %v", mostBytes>>20, err)
	}
	return nil, c.hub.Desired.Take(signed)
}
