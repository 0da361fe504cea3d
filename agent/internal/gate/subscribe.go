package gate

import (
	"context"
	"crypto/rand"

	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/mqtt"
)

// Subscribe follows a topic for the node itself, never for a task, on a broker of hutch.yaml. The caller closes the connection.
func (g *Gate) Subscribe(ctx context.Context, cfg *config.Config, name, topic string, handle func(mqtt.Message)) (*mqtt.Conn, error) {
	options, err := g.brokerOptions(ctx, cfg, name)
	if err != nil {
		return nil, err
	}
	conn, err := mqtt.Dial(ctx, options, mqtt.Client{ID: "hutch" + rand.Text()[:18]})
	if err != nil {
		return nil, err
	}
	if err := conn.Subscribe(ctx, topic, handle); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
