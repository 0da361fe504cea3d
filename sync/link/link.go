// Package link is a node's end of the fleet. Its queues are in the node's
// database: a message stays there until its receiver has stored it, so the
// broker may lose, repeat or reorder anything.
package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/internal/notify"
	"github.com/hutch/hutch/internal/retry"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const stateKey = "link"

// state is stored in every commit, and causes none. What a crash loses of it is only sent again.
type state struct {
	Address  string `json:"address"`
	Enrolled bool   `json:"welcomed"`
	Fed      int64  `json:"fed"`  // the outbox has the changes of the records up to here
	Held     int64  `json:"held"` // how many records the hub has
	Time     int64  `json:"time"` // the hub's, and what has passed since
	PushDay  int64  `json:"push_day,omitempty"`
	Pushed   int64  `json:"pushed,omitempty"`    // bytes on that day
	HubEpoch string `json:"hub_epoch,omitempty"` // in which the hub has what left the outbox
}

// Link is safe for concurrent use.
type Link struct {
	// Set by Open.
	member  *Membership
	fleet   string
	address string
	Keys    *Keyring
	Desired *Desired
	log     *audit.DB
	host    Host
	blobs   blobs
	faults  faults
	acks    chan ack
	restate chan struct{}
	echoes  chan string
	asked   chan int64 // the hub wanted a status at this time

	changed      notify.Signal // what Status reports has changed
	becameUrgent notify.Signal // there is something urgent to send
	queued       notify.Signal // a command or its data has been stored
	redial       notify.Signal

	inquiries inquiries
	probing   bool // set by Probe before it connects

	sent map[string]progress // by outbox key; the session only

	starting sync.Mutex // an accepted command is either started or withdrawn; taken before mu
	begun    string     // the accepted command that was started last; under starting

	mu       sync.Mutex
	state    state
	timeAt   time.Time         // when state.Time was set
	done     map[string]uint64 // entries of the outbox that the hub has, until a commit removes them
	urgent   bool
	again    []string // commands whose answers ride along with the next report
	broker   string   // its URL, while connected
	problem  string
	refusal  string
	alarm    string
	full     []report.Kind     // what the hub has no room for
	quota    string            // that, for people
	declined map[string]uint64 // the answers in the outbox that the hub had no room for, as in done
	contacts int               // the acks of a first report, one for each connection
	// trials counts the calls of Prove. proven is what that was before the settings were read under which the hub last answered.
	trials, proven int
	lastContact    time.Time
	wiped          func() // set once the node has erased itself; the session calls it when the hub knows
}

// Open takes up the link as the last run left it. Commands' data is kept in dir.
func Open(log *audit.DB, member *Membership, host Host, dir string) (*Link, error) {
	l := &Link{
		member: member, fleet: member.Admin.Fingerprint(), log: log, host: host, blobs: blobs(dir),
		faults: faults{
			log: log, counts: map[message.Fault]int64{}, unlogged: map[message.Fault]int64{}, backoff: retry.Backoff{Least: time.Second, Most: time.Hour},
		},
		echoes: make(chan string, 4),
		acks:   make(chan ack, 4), restate: make(chan struct{}, 1), asked: make(chan int64, 1),
		sent: map[string]progress{}, done: map[string]uint64{}, declined: map[string]uint64{}, timeAt: time.Now(),
	}
	if err := log.View(func(tx *bolt.Tx) error { return store.Meta.GetIfPresent(tx, stateKey, &l.state) }); err != nil {
		return nil, err
	}
	self, invite, _, err := message.ReadEnrolment([]byte(member.Enrolment), member.Admin)
	if err != nil {
		return nil, fmt.Errorf("the node's enrolment: %w (join again with a new token and --replace)", err)
	}
	l.address = self.Address()
	if l.state.Address != l.address {
		err = l.reset(self)
	}
	if err == nil {
		l.Keys, err = openKeyring(log, member, self, invite.By)
	}
	if err == nil {
		l.Desired, err = openDesired(l, desired.Node{Enrolment: self, Invite: invite})
	}
	if err != nil {
		return nil, err
	}
	return l, l.catchUp()
}

// reset drops what an earlier enrolment left. No message for that one holds for this.
func (l *Link) reset(self message.Enrolment) error {
	stale := []store.Bucket{outbox, inbox, inboxByExpiry, accepted}
	restored := slices.ContainsFunc(self.After, func(fingerprint string) bool { return l.state.Address == self.Name+"/"+fingerprint })
	if !restored { // a restore must not bring back a key that the admin has dropped
		stale = append(stale, rosterBucket)
	}
	l.state = state{Address: l.address, Time: l.state.Time}
	return l.log.Commit(func(tx *audit.Tx) (err error) {
		for _, bucket := range stale {
			err = errors.Join(err, bucket.Empty(tx.Tx))
		}
		tx.Record(audit.Record{Kind: audit.Fleet, State: "joined", Detail: fmt.Sprintf("fleet %s as %s, allowing %v", l.fleet, l.address, l.member.Allows)})
		return errors.Join(err, store.Meta.Put(tx.Tx, stateKey, l.state))
	})
}

// Run keeps the link up until ctx ends. A link runs once.
func (l *Link) Run(ctx context.Context) {
	defer l.log.InEveryCommit(nil)
	defer l.faults.stop()
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { l.work(ctx) })
	l.inquiries.refuseCutShort(ctx, l)
	defer l.inquiries.wait()
	for ctx.Err() == nil {
		dialling, stop := context.WithCancel(ctx)
		redial := l.redial.Next()
		work.Go(func() {
			_ = notify.Wait(dialling, redial)
			stop()
		})
		var id string
		l.mu.Lock()
		trial := l.trials
		l.mu.Unlock()
		reach := l.host.Settings().Broker
		route := newRoute(l.member, l.address, reach)
		mqtt.Keep(dialling, reach, func() mqtt.Client {
			id = message.NewID()
			will := l.will(id, route)
			return mqtt.Client{ID: route.clientID, Will: &will}
		}, func(conn *mqtt.Conn) error {
			return (&session{Link: l, conn: conn, id: id, route: route, trial: trial}).run(ctx)
		}, l.noteProblem)
		stop()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broker = ""
}

func (l *Link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Raise()
}

func (l *Link) noteProblem(err error) {
	l.update(func() {
		if l.problem != err.Error() {
			slog.Warn("the link to the fleet is down", "error", err)
		}
		l.problem = err.Error()
	})
}

// now is the later of the board's date and the hub's, which is counted on in elapsed time. The caller holds mu.
func (l *Link) now() int64 { return max(time.Now().Unix(), l.hubTime()) }

func (l *Link) hubTime() int64 { return l.state.Time + int64(time.Since(l.timeAt).Seconds()) }

// Changed is closed when Status may have changed.
func (l *Link) Changed() <-chan struct{} { return l.changed.Next() }

// Status describes the link.
func (l *Link) Status() api.Link {
	status := api.Link{Fleet: l.fleet, Address: l.address, Allows: l.member.Allows, Ignored: l.faults.totals(), Paused: pausedPush(l)}
	_ = l.log.View(func(tx *bolt.Tx) error {
		status.Backlog = audit.Size(tx)
		return nil
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	status.Backlog = max(status.Backlog-l.state.Held, 0)
	status.Enrolled, status.Broker, status.LastContact = l.state.Enrolled, l.broker, l.lastContact
	status.Synced = l.contacts > 0
	status.Problem, status.Refused, status.Alarm = l.problem, l.refusal, l.alarm
	status.Quota = l.quota
	return status
}

// Prove connects anew with the present settings, and returns nil once the hub has answered that way.
func (l *Link) Prove(ctx context.Context) error {
	l.mu.Lock()
	l.trials++
	trial := l.trials
	l.mu.Unlock()
	l.redial.Raise()
	for {
		l.mu.Lock()
		changed, proven, problem := l.changed.Next(), l.proven >= trial, l.problem
		l.mu.Unlock()
		if proven {
			return nil
		}
		if notify.Wait(ctx, changed) != nil {
			return fmt.Errorf("the hub did not answer: %s", problem)
		}
	}
}

// Redial connects anew with the present settings.
func (l *Link) Redial() { l.redial.Raise() }

func (l *Link) snapshotDone() map[string]uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.done)
}
