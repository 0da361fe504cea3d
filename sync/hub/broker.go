package hub

import (
	"context"
	"log/slog"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

// maxGroup is how many messages share a commit. Each can inflate to 2 MiB.
const maxGroup = 128

// job stores one message. What must wait for the disk goes in tx.OnCommit.
// It fails only if the database does.
type job func(tx *bolt.Tx) error

// letter is for a node's topic. It is written when its turn comes, so that a waiting one is small.
type letter struct {
	node  string
	write func() [][]byte
}

func (h *Hub) stayConnected(ctx context.Context) {
	client := mqtt.Client{ID: "hutch-" + h.fleet[:8] + "-" + message.Hub}
	mqtt.Keep(ctx, h.settings.Broker, func() mqtt.Client { return client }, h.converse, func(err error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.problem != err.Error() {
			slog.Warn("the broker is out of reach", "error", err)
		}
		h.broker, h.problem = "", err.Error()
		for _, m := range h.byName {
			m.online = false
		}
		h.changed.Raise()
	})
}

func (h *Hub) converse(conn *mqtt.Conn) error {
	ctx := conn.Context()
	for _, last := range []string{message.TopicUp, message.TopicStatus} {
		if err := conn.Subscribe(ctx, message.Topic(h.fleet, "+", last), func(m mqtt.Message) {
			if work := h.admit(m); work != nil {
				select {
				case h.jobs <- work:
				case <-ctx.Done():
				}
			}
		}); err != nil {
			return err
		}
	}
	h.mu.Lock()
	h.broker, h.problem = conn.URL, ""
	h.mu.Unlock()
	slog.Info("connected", "broker", conn.URL)
	for {
		var messages []mqtt.Message
		for _, l := range gather(ctx, h.letters, 32) {
			for _, payload := range l.write() {
				messages = append(messages, mqtt.Message{Topic: message.Topic(h.fleet, l.node, message.TopicDown), Payload: payload})
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := conn.Publish(ctx, messages...); err != nil {
			return err
		}
	}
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

// send never waits. A letter that is dropped is asked for again, or sent again.
func (h *Hub) send(node string, write func() [][]byte) {
	select {
	case h.letters <- letter{node, write}:
	default:
	}
}

func (h *Hub) ack(address string, a report.Ack, data []byte) []byte {
	a.Epoch = h.epoch
	signed, _ := h.signer.Sign(message.Message{Fleet: h.fleet, To: address, Kind: message.KindAck}, a, data) // it always encodes
	return signed
}

func (h *Hub) commitJobs(ctx context.Context) {
	for ctx.Err() == nil {
		if group := gather(ctx, h.jobs, maxGroup); group != nil {
			if err := h.commit(group...); err != nil {
				slog.Error("nothing is acknowledged until the hub can store it", "error", err)
			}
		}
	}
}

func (h *Hub) commit(group ...job) error {
	return h.db.Update(func(tx *bolt.Tx) error {
		for _, work := range group {
			if err := work(tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// Take stores messages as if the broker had brought them.
func (h *Hub) Take(messages ...mqtt.Message) error {
	var group []job
	for _, m := range messages {
		if work := h.admit(m); work != nil {
			group = append(group, work)
		}
	}
	return h.commit(group...)
}

// admit checks a message, and counts it if it is to do nothing.
func (h *Hub) admit(m mqtt.Message) job {
	work, err := h.open(m)
	if err != nil {
		h.ignore(message.FaultOf(err))
	}
	return work
}

func (h *Hub) ignore(fault message.Fault) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ignored[fault]++
	if count := h.ignored[fault]; count&(count-1) == 0 { // ever more rarely, so that a flood fills no disk
		slog.Warn("a message is ignored", "fault", string(fault), "count", count)
	}
}

func (h *Hub) open(m mqtt.Message) (job, error) {
	if len(m.Payload) > message.MaxSize {
		return nil, message.Oversized
	}
	var from *member
	var claimed string
	o, err := message.Open(m.Payload, h.fleet, message.Hub, func(signer string) message.Key {
		h.mu.Lock()
		defer h.mu.Unlock()
		from, claimed = h.byAddress[signer], signer
		if from == nil {
			return nil
		}
		return from.Key
	})
	switch {
	case m.Retained && !strings.HasSuffix(m.Topic, "/"+message.TopicStatus):
		return nil, message.Retained
	case claimed == message.ByInvite, claimed == message.ByPredecessor:
		return h.enrol(m)
	case claimed == message.Admin:
		return nil, h.takeRoster(m.Payload)
	case from == nil:
		h.greetStranger(claimed, m)
		return nil, err
	case err != nil:
		return nil, err
	case o.Kind == message.KindStatus && m.Topic == message.Topic(h.fleet, from.Name, message.TopicStatus):
		return h.takeStatus(from, o, m.Retained)
	case o.Kind == message.KindReport && m.Topic == message.Topic(h.fleet, from.Name, message.TopicUp):
		return h.takeReport(from, o)
	}
	return nil, message.Misaddressed
}
