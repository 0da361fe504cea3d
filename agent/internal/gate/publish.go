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
	"github.com/hutch/hutch/agent/internal/secret"
	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/mqtt"
)

// ackPatience bounds how long a publish may sit in the node's socket, growing old.
const ackPatience = 30 * time.Second

// checkPublish refuses a publish that could never be sent, so that nobody is asked about it.
func (c *call) checkPublish(size int64) *http.Response {
	if _, err := c.cfg.Broker(c.request.Host); err != nil {
		return c.refuse(http.StatusForbidden, err)
	}
	if size > mqtt.MaxPayload {
		return c.refuse(http.StatusRequestEntityTooLarge, fmt.Errorf("the payload is larger than %dKiB, the most that one publish carries", mqtt.MaxPayload>>10))
	}
	return nil
}

// preparePublish connects with a clean session and an id of its own, so that neither end has anything to send again.
func (g *Gate) preparePublish(ctx context.Context, cfg *config.Config, r *grant.Request, body *io.SectionReader) (approval.Delivery, error) {
	options, err := g.brokerOptions(ctx, cfg, r.Host)
	if err != nil {
		return nil, err
	}
	payload, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	const idLength = 23 // what every broker must take
	conn, err := mqtt.Dial(ctx, options, mqtt.Client{ID: ("hutch" + rand.Text())[:idLength]})
	if err != nil {
		return nil, err
	}
	return &publication{conn, mqtt.Message{Topic: r.Topic(), Payload: payload}}, nil
}

func (g *Gate) brokerOptions(ctx context.Context, cfg *config.Config, name string) (broker.Options, error) {
	b, err := cfg.Broker(name)
	options := broker.Options{URLs: []string{b.URL}, Username: b.User, CA: b.Roots}
	if err != nil || b.Secret == "" {
		return options, err
	}
	found, err := g.Secrets.Get(ctx, cfg, b.Secret)
	if err != nil {
		return options, err
	}
	if _, err := secret.For(found, b.Host, b.Port); err != nil {
		return options, err
	}
	options.Password, options.Cert, options.Key = string(found.Value), string(found.Certificate), string(found.Certificate)
	return options, nil
}

type publication struct {
	conn    *mqtt.Conn
	message mqtt.Message
}

// Send answers 204 once the broker has acknowledged the publish.
func (p *publication) Send() (*http.Response, error) {
	ctx, cancel := context.WithTimeoutCause(p.conn.Context(), ackPatience, fmt.Errorf("the broker did not acknowledge it in %v", ackPatience))
	defer cancel()
	if err := p.conn.Publish(ctx, p.message); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return &http.Response{StatusCode: http.StatusNoContent, Header: http.Header{ownHeader: {"published"}}, Body: http.NoBody}, nil
}

func (p *publication) Close() { p.conn.Close() }
