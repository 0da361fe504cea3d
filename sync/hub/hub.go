// Package hub keeps what a fleet's nodes report, and holds operators' commands
// until their nodes have them. It has no key that a node obeys.
//
// Each part has a lock of its own, if it needs one. Unless its comment says otherwise, no lock is held while a transaction begins.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/eventlog"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/bootstrap"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/view"
)

// The buckets of hub.db beside store.Meta, with their keys and values. A key of a task,
// a proposal or a command is its id, a slash, and its node's address.
const (
	members      store.Bucket = "members"     // address: member
	invites      store.Bucket = "invites"     // key: how many have used it
	powerSamples store.Bucket = "draws"       // address: samples of its power
	schedules    store.Bucket = "schedules"   // address: its list
	logCopies    store.Bucket = "copies"      // address: logCopy
	batches      store.Bucket = "batches"     // number of the first record among all nodes': address, a line feed, and records
	batchesOf    store.Bucket = "batches-of"  // address and first seq: key in batches
	files        store.Bucket = "files"       // kind and key: file
	chunks       store.Bucket = "chunks"      // that, and an offset: bytes
	queues       store.Bucket = "queues"      // address and number: signed command
	heldBack     store.Bucket = "held-back"   // the same, while its node is absent
	absences     store.Bucket = "absences"    // address: absence
	decisions    store.Bucket = "decisions"   // proposal's key and number: command's key
	proposed     store.Bucket = "proposed"    // task's key and number: proposal's key
	openPushes   store.Bucket = "open-pushes" // command's key: push
	donePushes   store.Bucket = "done-pushes" // node's name: its pushes, oldest first
)

// Hub opens the parts, and runs them. It and they are safe for concurrent use.
type Hub struct {
	// Keep is how long tasks, proposals, commands and events stay after their end; 0 is for ever. Set it before Run.
	Keep time.Duration

	Keys        *Keys
	Nodes       *Nodes
	Membership  *Membership
	Commands    *Commands
	Desired     *Desired
	Deployments *Deployments
	Blobs       *Blobs
	Tasks       *Tasks
	Proposals   *Proposals
	Logs        *Logs
	Events      *Events
	Quota       *Quota
	Receiver    *Receiver
	Brokers     *Brokers

	dir     home.Dir
	rebuilt bool
	db      *database
}

// Open takes up the hub in dir, whose lock the caller holds.
func Open(dir home.Dir) (*Hub, error) {
	if err := dir.CheckRestored(); err != nil {
		return nil, err
	}
	settings, err := bootstrap.LoadHub(dir)
	if err != nil {
		return nil, err
	}
	keys, err := newKeys(dir, settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir.Path("hub.json"), err)
	}
	buckets := []store.Bucket{
		store.Meta, members, invites, powerSamples, schedules, logCopies, batches, batchesOf, files, chunks, queues, proposed, openPushes, donePushes,
		usages, frozenCopies, heardAt,
		heldBack, absences, decisions, statements, rollouts, eventlog.Bucket, nodeTopics, lastDropped,
	}
	for _, t := range []tableName{taskTable.tableName, proposalTable.tableName, commandTable.tableName} {
		buckets = append(buckets, t.rows(), t.order(), t.open())
	}
	db := &database{}
	if db.DB, err = store.OpenWith(dir.Path("hub.db"), buckets); err != nil {
		return nil, err
	}
	durable.Sweep(string(dir))
	db.AllocSize = 16 << 20

	out := &sender{fleet: keys.fleet, keys: keys, epoch: settings.Epoch}
	pending := &deliveries{db: db, keys: keys, out: out, byAddress: map[string]*delivery{}}
	nodes := &Nodes{db: db, deliveries: pending, byAddress: map[string]*member{}, byName: map[string]*member{}}
	out.nodes = nodes
	h := &Hub{dir: dir, rebuilt: settings.Epoch != "", db: db, Keys: keys, Nodes: nodes, Blobs: &Blobs{dir: dir.Path("blobs")}}
	h.Logs = &Logs{db, nodes, out, &reminders{last: map[string]time.Time{}}}
	h.Quota = &Quota{Limit: view.DefaultQuota, nodes: nodes, pauses: map[string]*pause{}}
	nodes.quota = h.Quota
	h.Desired = &Desired{db: db, keys: keys, set: desired.Set{}, invites: map[string]message.Invite{}}
	h.Deployments, nodes.desired = &Deployments{db: db, keys: keys, nodes: nodes, desired: h.Desired, out: out}, h.Desired
	h.Commands = &Commands{db, keys, nodes, h.Blobs, pending}
	h.Proposals = &Proposals{db, keys.fleet, nodes}
	h.Tasks = &Tasks{db, h.Proposals}
	h.Membership = &Membership{db: db, keys: keys, nodes: nodes, commands: h.Commands, deliveries: pending, out: out}
	h.Events = &Events{db, nodes}
	calls := &rollCall{nodes: nodes, events: h.Events, out: out, inquiries: map[string]*inquiry{}}
	h.Receiver = &Receiver{
		db: db, fleet: keys.fleet, keys: keys, nodes: nodes, membership: h.Membership, events: h.Events, out: out,
		reports: &reports{db, keys, nodes, h.Commands, h.Proposals, h.Logs, h.Blobs, pending, out, calls},
		jobs:    make(chan job, maxGroup), ignored: map[message.Fault]int64{},
	}
	h.Brokers = &Brokers{dir: dir, db: db, nodes: nodes, receiver: h.Receiver}
	h.Receiver.brokers, out.brokers, nodes.noBroker = h.Brokers, h.Brokers, h.Brokers.allDown
	load := func(tx *bolt.Tx) error {
		_ = store.Meta.Get(tx, epochKey, &out.epoch)
		return errors.Join(keys.load(tx), h.Desired.load(tx), nodes.load(tx), pending.load(tx), h.Commands.loadHeldBack(tx), h.Brokers.load(tx, settings))
	}
	if err := store.Guard(db.Path(), func() error { return db.View(load) }); err != nil {
		return nil, err
	}
	if err := db.commit(func(tx *bolt.Tx) error { return h.Commands.fileOldDecisions(tx, keys.fleet) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return h, errors.Join(store.Guard(db.Path(), func() error { return countUsageOnce(db) }), os.MkdirAll(h.Blobs.dir, 0o700))
}

// Run works until ctx ends.
func (h *Hub) Run(ctx context.Context) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { h.Receiver.commitJobs(ctx) })
	work.Go(func() { h.Commands.resend(ctx) })
	work.Go(func() { h.expire(ctx) })
	work.Go(func() { h.Deployments.run(ctx) })
	work.Go(func() { h.Events.run(ctx) })
	h.Brokers.run(ctx)
}

// Close is for after Run, and after the last call.
func (h *Hub) Close() error { return h.db.Close() }

// Changed is closed at the next change to a node, a task, a proposal or a command.
func (h *Hub) Changed() <-chan struct{} { return h.db.changed.Next() }

// View reads the database, for a backup.
func (h *Hub) View(read func(*bolt.Tx) error) error { return h.db.View(read) }

// Dir is the hub's folder.
func (h *Hub) Dir() home.Dir { return h.dir }

// Status is cheap enough for a health check.
func (h *Hub) Status() view.Status {
	status := h.Receiver.status()
	key, _ := h.Keys.signer()
	status.Time, status.Rebuilt = time.Now().UTC(), h.rebuilt
	status.Founder, status.Key = h.Keys.Founder(), key.Public()
	status.Fleet, status.Problem = h.Keys.fleet, cmp.Or(status.Problem, h.Keys.problem())
	status.Nodes, status.Online, status.Alarms = h.Nodes.count()
	status.Quota = h.Quota.Limit
	_ = h.db.View(func(tx *bolt.Tx) error {
		status.Records, status.Cursor = batches.In(tx).Sequence(), eventlog.End(tx)
		return nil
	})
	return status
}

// ErrInvalid marks an error that is the caller's to mend.
var ErrInvalid = errors.New("refused")

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}
