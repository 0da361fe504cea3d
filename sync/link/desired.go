package link

import (
	"errors"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"

	"filippo.io/age"
	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/audit"
	"github.com/hutch/hutch/internal/store"
	"github.com/hutch/hutch/sync/desired"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// statements holds the groups of a desired.Set.
var statements = store.Declare("desired")

// Desired has what the admin has said that this node is to be, and queues the commands that follow from it. It is safe for concurrent use.
type Desired struct {
	// Set by openDesired.
	link *Link
	self desired.Node

	mu      sync.Mutex
	set     desired.Set
	ignored []string // the ids of the latest statements that were no news
}

func openDesired(l *Link, self desired.Node) (*Desired, error) {
	d := &Desired{link: l, self: self, set: desired.Set{}}
	err := l.log.View(func(tx *bolt.Tx) error {
		return statements.In(tx).ForEach(func(_, encoded []byte) error { return d.set.Load(encoded, l.member.Admin) })
	})
	// The labels of this token are the name's, and so outlast a later enrolment.
	if own, noLabels := desired.Read(l.member.Enrolment, l.member.Admin); err == nil && noLabels == nil {
		if err = d.keep(own, own.By); errors.Is(err, message.Replayed) {
			err = nil
		}
	}
	return d, err
}

// take returns why a statement counts for nothing.
func (d *Desired) take(signed []byte) error {
	const mostIgnored = 32
	st, err := desired.Read(string(signed), d.link.member.Admin)
	if err != nil {
		return err
	}
	admins := d.link.Keys.Trust().Admins
	switch {
	case st.By.Supersedes(admins):
		return message.ForOldKey // the hub sends it again, after the new list of keys
	case st.Labels != nil && st.Labels.Node != d.self.Name, st.Secrets != nil && st.Secrets.Node != d.self.Name:
		return message.Misaddressed
	case st.Deployment != nil && d.self.Outdates(st, admins):
		err = message.Replayed
	default:
		err = d.keep(st, admins)
	}
	if !errors.Is(err, message.Replayed) {
		return err
	}
	d.mu.Lock()
	if !slices.Contains(d.ignored, st.ID) {
		d.ignored = append(d.ignored[max(0, len(d.ignored)+1-mostIgnored):], st.ID)
	}
	d.mu.Unlock()
	select {
	case d.link.asked <- 0: // the hub may have missed a status
	default:
	}
	return err
}

// keep acts on no statement before it is on disk, so that a crash cannot take a node back.
func (d *Desired) keep(st desired.Statement, admins message.Admins) error {
	d.mu.Lock()
	next := maps.Clone(d.set)
	d.mu.Unlock()
	if err := next.Take(st, admins); err != nil {
		return err
	}
	if err := d.link.log.Commit(func(tx *audit.Tx) error {
		tx.Record(audit.Record{Kind: audit.Fleet, Principal: principalOf(message.Admin), Method: string(message.KindDesired), Detail: st.String()})
		return statements.In(tx.Tx).Put([]byte(st.Group()), next.Encode(st.Group()))
	}); err != nil {
		slog.Error("store a statement of the admin's", "error", err)
		return nil // the hub sends it again
	}
	d.mu.Lock()
	d.set = next
	d.mu.Unlock()
	d.link.Keys.changed.Raise()
	return nil
}

// Changed is closed when the statements or the keys have.
func (d *Desired) Changed() <-chan struct{} { return d.link.Keys.changed.Next() }

// Targets returns what each deployment asks of the node. ok is false if the node is revoked.
func (d *Desired) Targets() (targets []desired.Target, ok bool) {
	if d.link.Keys.revocation() != nil {
		return nil, false
	}
	admins := d.link.Keys.Trust().Admins
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.set.Targets(d.self, runtime.GOARCH, admins), true
}

// Labels are those that the admin has given the node.
func (d *Desired) Labels() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.set.Labels(d.self)
}

// addHeld adds, to the node's progress, the statements that the hub need not send.
func (d *Desired) addHeld(r *report.Desired) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var versions []desired.Statement
	for _, name := range d.set.Names() {
		latest, _ := d.set.Latest(name)
		inUse := slices.ContainsFunc(r.Deployments, func(p report.Progress) bool { return p.Name == name })
		if !inUse && latest.Deployment.Removed {
			continue
		}
		if versions = append(versions, latest); !inUse {
			r.Unused = append(r.Unused, name)
		}
	}
	have := slices.Clone(d.ignored)
	for _, st := range d.set.For(d.self, versions) {
		have = append(have, st.ID)
	}
	slices.Sort(have)
	r.Have = slices.Compact(have)
}

// CanOpen reports whether the node has the private half of an age key.
func (d *Desired) CanOpen(recipient string) bool {
	return slices.ContainsFunc(d.link.Keys.Identities(), func(identity string) bool {
		key, err := age.ParseX25519Identity(identity)
		return err == nil && key.Recipient().String() == recipient
	})
}

// Start queues a part of a deployment as a command of the admin's, and reports whether it has data to fetch.
func (d *Desired) Start(id, deployment string, p desired.Part) (fetches bool, err error) {
	if p.Data != nil && !p.Data.Valid() {
		return false, message.Malformed
	}
	c := ownCommand(d.link, id, message.Admin, p.Kind, p.Body, p.Data)
	c.Deployment = deployment
	if fetches, err = d.link.host.Screen(c); err != nil {
		return false, err
	}
	d.link.accept(c, fetches)
	if d.Answer(id).State == report.Waiting {
		return false, errors.New("the node could not store the command (check its disk, and hutch fleet commands)")
	}
	return fetches && p.Data != nil, nil
}

// Answer is Waiting for a command that the node does not have.
func (d *Desired) Answer(id string) report.Answer { return d.link.answered(id) }

// Cancel drops a command from Start, unless it has begun.
func (d *Desired) Cancel(id string) {
	l := d.link
	l.starting.Lock()
	defer l.starting.Unlock()
	for _, c := range l.pendingCommands() {
		if c.Message.ID == id && l.begun != id {
			cancelled := report.Answer{State: report.Cancelled, Reason: "its deployment has changed"}
			l.commit(func(tx *audit.Tx) error { return l.answer(tx, l.command(c.opened()), cancelled) })
			l.queued.Raise()
		}
	}
}

// Restate is the link's.
func (d *Desired) Restate() { d.link.Restate() }
