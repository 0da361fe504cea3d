package hub

import (
	"context"
	"crypto/ed25519"

	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/message"
	"github.com/hutch/hutch/sync/report"
)

const maxOutgoing = 8192

// sender queues what the hub has to say to nodes, and signs its acks.
type sender struct {
	fleet string
	key   ed25519.PrivateKey
	epoch string // empty until the hub is restored from a backup
	queue chan outgoing
}

// outgoing is some messages for a node's topic. They are made when their turn comes, so that the queue stays small.
type outgoing struct {
	node     string
	payloads func() [][]byte
}

// send never waits. What it drops from a full queue is asked for again, or sent again.
func (s *sender) send(node string, payloads func() [][]byte) {
	select {
	case s.queue <- outgoing{node, payloads}:
	default:
	}
}

// publish empties the queue until the connection ends.
func (s *sender) publish(conn *mqtt.Conn) error {
	for ctx := conn.Context(); ; {
		var messages []mqtt.Message
		for _, next := range gather(ctx, s.queue, 32) {
			for _, payload := range next.payloads() {
				messages = append(messages, mqtt.Message{Topic: message.Topic(s.fleet, next.node, message.TopicDown), Payload: payload})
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

func (s *sender) ack(address string, a report.Ack, data []byte) []byte {
	a.Epoch = s.epoch
	signer := message.Signer{Name: message.Hub, Key: s.key}
	signed, _ := signer.Sign(message.Message{Fleet: s.fleet, To: address, Kind: message.KindAck}, a, data) // it always encodes
	return signed
}

// greet tells a node that the hub is back.
func (s *sender) greet(address string) {
	s.send(nameIn(address), func() [][]byte { return [][]byte{s.ack(address, report.Ack{}, nil)} })
}

// greetUnknown is for a node that may have enrolled after the hub's backup was taken. It then enrols again.
func (s *sender) greetUnknown(address string, m mqtt.Message) {
	name := nameIn(address)
	if s.epoch != "" && m.Retained && len(address) <= len(name)+32 && m.Topic == message.Topic(s.fleet, name, message.TopicStatus) {
		s.greet(address)
	}
}
