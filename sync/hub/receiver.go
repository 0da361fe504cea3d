package hub

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
	"github.com/hutch/hutch/sync/view"
)

// maxGroup is how many messages share a commit. Each can inflate to 2 MiB.
const maxGroup = 128

// Receiver checks each message from a broker, and stores what the nodes have signed.
type Receiver struct {
	db         *database
	fleet      string
	brokers    *Brokers
	keys       *Keys
	nodes      *Nodes
	membership *Membership
	reports    *reports
	events     *Events
	out        *sender
	jobs       chan job

	mu      sync.Mutex
	ignored map[message.Fault]int64
}

func (r *Receiver) status() view.Status {
	status := view.Status{Former: r.brokers.Former()}
	status.Broker, status.Problem = r.brokers.state(r.brokers.present())
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Ignored = maps.Clone(r.ignored)
	return status
}

// client has an id that no node can guess, since whoever takes it ends the hub's connection.
// Each uplink has another, since two addresses may be one broker.
func (r *Receiver) client(uplink string) mqtt.Client {
	key, _ := r.keys.signer()
	secret := sha256.Sum256(append([]byte("hutch hub's client id\n"+uplink+"\n"), key.Key.Seed()...))
	return mqtt.Client{ID: fmt.Sprintf("hutch-%s-hub-%x", r.fleet[:8], secret[:8])}
}

func (r *Receiver) serve(conn *mqtt.Conn, u *uplink) error {
	r.reports.rollCall.askAll(time.Now())
	if err := r.subscribe(conn, func(m mqtt.Message) {
		for _, work := range r.brokers.take(m, u) {
			select {
			case r.jobs <- work:
			case <-conn.Context().Done():
			}
		}
	}); err != nil {
		return err
	}
	var calling sync.WaitGroup
	defer calling.Wait()
	defer conn.Close()
	calling.Go(func() { r.reports.rollCall.run(conn.Context()) })
	r.brokers.noteState(u, conn.URL, "")
	slog.Info("connected", "broker", conn.URL)
	return r.out.publish(conn, u.queue)
}

func (r *Receiver) subscribe(conn *mqtt.Conn, handle func(mqtt.Message)) error {
	const byName, byAddress = "+", "+/+"
	ctx := conn.Context()
	for _, route := range []string{byName, byAddress} {
		for _, last := range []string{message.TopicUp, message.TopicStatus} {
			filter := message.Topic(r.fleet, route, last)
			err := conn.Subscribe(ctx, filter, handle)
			if route == byAddress && errors.Is(err, mqtt.ErrSubscriptionRefused) {
				slog.Warn("the hub cannot hear nodes that share a login", "error", err)
			} else if err != nil {
				return fmt.Errorf("subscribe to %s: %w", filter, err)
			}
		}
	}
	return nil
}

// gather waits for one item, and takes those that are ready behind it.
func gather[T any](ctx context.Context, from chan T, most int) (items []T) {
	select {
	case first := <-from:
		items = append(items, first)
	case <-ctx.Done():
		return nil
	}
	for len(items) < most && len(from) > 0 {
		items = append(items, <-from)
	}
	return items
}

func (r *Receiver) commitJobs(ctx context.Context) {
	for ctx.Err() == nil {
		if group := gather(ctx, r.jobs, maxGroup); group != nil {
			if err := r.db.commit(group...); err != nil {
				slog.Error("nothing is acknowledged until the hub can store it", "error", err)
			}
		}
	}
}

// Take stores messages as if the broker had brought them.
func (r *Receiver) Take(messages ...mqtt.Message) error {
	var group []job
	for _, m := range messages {
		if work, _ := r.check(m); work != nil {
			group = append(group, work)
		}
	}
	return r.db.commit(group...)
}

// check checks a message, and counts it if it is to do nothing.
// from is the address of the member that signed it, if it is a status or a report with something to store.
func (r *Receiver) check(m mqtt.Message) (work job, from string) {
	work, from, err := r.open(m)
	if err != nil {
		r.ignore(message.FaultOf(err))
	}
	if work == nil {
		return nil, ""
	}
	return work, from
}

func (r *Receiver) ignore(fault message.Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ignored[fault]++
	if count := r.ignored[fault]; count&(count-1) == 0 { // ever more rarely, so that a flood fills no disk
		slog.Warn("a message is ignored", "fault", string(fault), "count", count)
	}
}

func (r *Receiver) open(m mqtt.Message) (work job, from string, err error) {
	route, last := message.ParseTopic(r.fleet, m.Topic)
	switch {
	case len(m.Payload) > message.MaxSize:
		return nil, "", message.Oversized
	case route == "":
		return nil, "", message.Misaddressed
	case m.Retained && last != message.TopicStatus:
		return nil, "", message.Retained
	}
	encrypted := message.IsEncrypted(m.Payload)
	if encrypted {
		if m.Payload, err = r.decrypt(m.Payload, route); err != nil {
			return nil, "", err
		}
	}
	switch message.KindOf(m.Payload) {
	case message.KindEnrol, message.KindAdmit:
		work, err = r.membership.enrol(m)
		return work, "", err
	case message.KindKeys: // a node has kept what the hub has lost
		return nil, "", r.membership.Learn(message.Proofs{Roster: string(m.Payload)})
	case message.KindHubKey:
		return nil, "", r.membership.Learn(message.Proofs{HubKey: string(m.Payload)})
	}
	return r.openFromMember(m, encrypted)
}

func (r *Receiver) decrypt(payload []byte, route string) ([]byte, error) {
	key, _ := r.keys.signer()
	signed, err := message.Decrypt(payload, r.fleet, key.reader)
	if errors.Is(err, message.ForOldKey) {
		r.out.announceKey(route)
	}
	return signed, err
}

func (r *Receiver) openFromMember(m mqtt.Message, encrypted bool) (work job, address string, err error) {
	var from *member
	var claimed string
	o, err := message.Open(m.Payload, r.fleet, message.Hub, func(signer string) message.Key {
		from, claimed = r.nodes.at(signer), signer
		if from == nil {
			return nil
		}
		return from.Key
	})
	switch {
	case from != nil && err != nil && from.signedWithOldKey(m.Payload, r.fleet): // as is the will of the connection on which it rotated
		return nil, "", message.ForOldKey
	case from == nil, err != nil:
		r.out.greetUnknown(claimed, m)
		return nil, "", err
	case encrypted:
		err = r.nodes.noteEncrypts(from)
	case r.nodes.encrypts(from) && !isWill(o):
		err = message.Unencrypted // it is from before the node's upgrade
	}
	route, last := message.ParseTopic(r.fleet, m.Topic)
	switch {
	case err != nil:
		return nil, "", err
	case !message.IsRouteOf(from.Address(), route):
	case o.Kind == message.KindStatus && last == message.TopicStatus:
		work, err = r.reports.takeStatus(from, o, route, m.Retained)
		return r.events.around(work, from, isWill(o), m.Retained), from.Address(), err
	case o.Kind == message.KindReport && last == message.TopicUp:
		if err := r.nodes.noteRoute(from, route); err != nil {
			return nil, "", err
		}
		work, err = r.reports.takeReport(from, o, r.ignore)
		return r.events.around(work, from, false, false), from.Address(), err
	}
	return nil, "", message.Misaddressed
}

// isWill picks out the one status that is never encrypted: a node writes it before it may know the hub's key.
func isWill(o *message.Opened) bool {
	var status report.Status
	return o.Kind == message.KindStatus && decodes(o.Body, &status) && !status.Online
}
