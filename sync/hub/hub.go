// Package hub keeps what a fleet's nodes report, and holds operators' commands
// until their nodes have them. It has no key that a node obeys.
package hub

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/bootstrap"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// The buckets of hub.db beside store.Meta, with their keys and values. A key of a task,
// a proposal or a command is its id, a slash, and its node's address.
const (
	members   store.Bucket = "members"    // address: member
	invites   store.Bucket = "invites"    // key: how many have used it
	draws     store.Bucket = "draws"      // address: samples of its power
	schedules store.Bucket = "schedules"  // address: its list
	copies    store.Bucket = "copies"     // address: logCopy
	batches   store.Bucket = "batches"    // number of the first record among all nodes': address, a line feed, and records
	batchesOf store.Bucket = "batches-of" // address and first seq: key in batches
	files     store.Bucket = "files"      // kind and key: file
	chunks    store.Bucket = "chunks"     // that, and an offset: bytes
	queues    store.Bucket = "queues"     // address and number: signed command
	proposed  store.Bucket = "proposed"   // task's key and number: proposal's key
)

// Hub is safe for concurrent use.
type Hub struct {
	// Keep is how long tasks, proposals and commands stay after their end; 0 is for ever. Set it before Run.
	Keep time.Duration

	// Set by Open.
	dir      home.Dir
	settings bootstrap.Hub
	fleet    string
	epoch    string // empty until it is restored from a backup
	signer   message.Signer
	db       *bolt.DB
	jobs     chan job
	letters  chan letter
	changed  notify.Signal
	uploads  sync.Map // digests that are being uploaded

	rostering sync.Mutex // one new list of keys at a time

	mu           sync.Mutex // never held while a transaction begins
	roster       message.Roster
	signedRoster []byte
	byAddress    map[string]*member
	byName       map[string]*member // the latest of each name
	mail         map[string]*mailbox
	broker       string
	problem      string
	ignored      map[message.Fault]int64
}

// Open takes up the hub in dir, whose lock the caller holds.
func Open(dir home.Dir) (*Hub, error) {
	h := &Hub{
		dir: dir, jobs: make(chan job, maxGroup), letters: make(chan letter, 8192),
		byAddress: map[string]*member{}, byName: map[string]*member{}, mail: map[string]*mailbox{}, ignored: map[message.Fault]int64{},
	}
	if err := dir.CheckRestored(); err != nil {
		return nil, err
	}
	var err error
	if h.settings, err = bootstrap.LoadHub(dir); err != nil {
		return nil, err
	}
	h.fleet, h.signer = h.settings.Admin.Fingerprint(), message.Signer{Name: message.Hub, Key: ed25519.NewKeyFromSeed(h.settings.Seed)}
	buckets := []store.Bucket{store.Meta, members, invites, draws, schedules, copies, batches, batchesOf, files, chunks, queues, proposed}
	for _, t := range []tableName{tasks.tableName, proposals.tableName, commands.tableName} {
		buckets = append(buckets, t.rows(), t.order(), t.open())
	}
	if h.db, err = store.OpenWith(dir.Path("hub.db"), buckets); err != nil {
		return nil, err
	}
	durable.Sweep(string(dir))
	h.db.AllocSize = 16 << 20
	if err := store.Guard(h.db.Path(), func() error { return h.db.View(h.load) }); err != nil {
		return nil, err
	}
	return h, os.MkdirAll(dir.Path("blobs"), 0o700)
}

func (h *Hub) load(tx *bolt.Tx) (err error) {
	signed := h.settings.Roster
	_ = store.Meta.Get(tx, rosterKey, &signed)
	_ = store.Meta.Get(tx, epochKey, &h.epoch)
	h.signedRoster = []byte(signed)
	h.roster, err = message.ReadRoster(h.signedRoster, h.settings.Admin)
	return errors.Join(err, h.loadMembers(tx), h.loadMail(tx))
}

// Run works until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { h.commitJobs(ctx) })
	work.Go(func() { h.remind(ctx) })
	work.Go(func() { h.expire(ctx) })
	h.stayConnected(ctx)
}

// Close is for after Run, and after the last call.
func (h *Hub) Close() error { return h.db.Close() }

// Changed is closed at the next change to a node, a task, a proposal or a command.
func (h *Hub) Changed() <-chan struct{} { return h.changed.Next() }

// Admin is the key that made the fleet. Its fingerprint is the fleet's id.
func (h *Hub) Admin() message.Key { return h.settings.Admin }

// Dir is the hub's folder.
func (h *Hub) Dir() home.Dir { return h.dir }

// Status is cheap enough for a health check.
func (h *Hub) Status() view.Status {
	status := view.Status{Fleet: h.fleet}
	_ = h.db.View(func(tx *bolt.Tx) error {
		status.Records = batches.In(tx).Sequence()
		return nil
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	status.Broker, status.Problem, status.Ignored = h.broker, h.problem, maps.Clone(h.ignored)
	for _, m := range h.byName {
		if m.Retired == "" {
			status.Nodes++
			if m.online {
				status.Online++
			}
			if m.Alarm != "" {
				status.Alarms++
			}
		}
	}
	return status
}

// ErrInvalid marks an error that is the caller's to mend.
var ErrInvalid = errors.New("refused")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
