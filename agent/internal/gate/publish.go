package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hutch/hutch/agent/internal/approval"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/mqtt"
)

// ackTimeout bounds the wait for the broker, so that a publish cannot sit in the socket and arrive long after its approval.
const ackTimeout = 30 * time.Second

// checkPublish refuses a publish that could never be sent, so that nobody is asked about it.
func (c *call) checkPublish(size int64) *http.Response {
	if _, err := c.cfg.Broker(c.request.Host); err != nil {
		return c.refuse(http.StatusForbidden, err)
	}
	if size > mqtt.MaxPayload {
		err := fmt.Errorf("the payload is larger than %dKiB, the most that one publish carries", mqtt.MaxPayload>>10)
		return c.refuse(http.StatusRequestEntityTooLarge, err)
	}
	return nil
}

func (g *Gate) preparePublish(ctx context.Context, cfg *config.Config, r *grant.Request, body *io.SectionReader) (approval.Delivery, error) {
	payload, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	conn, err := g.DialBroker(ctx, cfg, r.Host)
	if err != nil {
		return nil, err
	}
	return &publication{conn, mqtt.Message{Topic: r.Topic(), Payload: payload}}, nil
}

// DialBroker connects with a clean session and a new client id, so that neither end has anything to send again.
func (g *Gate) DialBroker(ctx context.Context, cfg *config.Config, name string) (*mqtt.Conn, error) {
	b, err := cfg.Broker(name)
	if err != nil {
		return nil, err
	}
	options := broker.Options{URLs: []string{b.URL}, Username: b.User, CA: b.Roots}
	if b.Secret != "" {
		found, err := g.credential(ctx, cfg, &Task{}, &grant.Request{Scheme: grant.MQTT, Host: b.Host, Port: b.Port}, b.Secret)
		if err != nil {
			return nil, err
		}
		options.Password, options.Cert, options.Key = string(found.Value), string(found.Certificate), string(found.Certificate)
	}
	const idLength = 23 // the longest that every broker must accept
	return mqtt.Dial(ctx, options, mqtt.Client{ID: ("hutch" + rand.Text())[:idLength]})
}

type publication struct {
	conn    *mqtt.Conn
	message mqtt.Message
}

// Send answers 204 once the broker has acknowledged the publish.
func (p *publication) Send() (*http.Response, error) {
	ctx, cancel := context.WithTimeoutCause(p.conn.Context(), ackTimeout, fmt.Errorf("the broker did not acknowledge it in %v", ackTimeout))
	defer cancel()
	if err := p.conn.Publish(ctx, p.message); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &http.Response{StatusCode: http.StatusNoContent, Header: http.Header{ownHeader: {"published"}}, Body: http.NoBody}, nil
}

func (p *publication) Close() { p.conn.Close() }

// Subscribe follows a topic for the node itself, never for a task, on a broker of hutch.yaml. The caller closes the connection.
func (g *Gate) Subscribe(ctx context.Context, cfg *config.Config, name, topic string, handle func(mqtt.Message)) (*mqtt.Conn, error) {
	conn, err := g.DialBroker(ctx, cfg, name)
	if err != nil {
		return nil, err
	}
	if err := conn.Subscribe(ctx, topic, handle); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
