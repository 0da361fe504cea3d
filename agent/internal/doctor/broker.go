package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/home"
	"github.com/hutch/hutch/internal/mqtt"
	"github.com/hutch/hutch/sync/link"
)

func checkFleet(ctx context.Context, dir home.Dir, cfg *config.Config) []Finding {
	member, err := link.Joined(dir)
	switch {
	case err != nil:
		return []Finding{found(Warning, "broker-unknown", "cannot tell which broker the node uses: %v", err).
			remedy("Run hutch doctor as root, or as the node's owner. If the file is damaged, join the fleet again.")}
	case member == nil:
		return []Finding{found(OK, "broker-none", "the node is in no fleet, and needs no broker")}
	}
	if cfg.Fleet.Brokers != nil {
		member.Broker.URLs = cfg.Fleet.Brokers
	}
	return checkBrokers(ctx, member.Broker)
}

// checkBrokers tries every address, so that a spare one is known to work before it is needed.
func checkBrokers(ctx context.Context, options broker.Options) []Finding {
	findings := make([]Finding, len(options.URLs))
	var dialling sync.WaitGroup
	for i := range options.URLs {
		one := options
		one.URLs = options.URLs[i : i+1]
		dialling.Go(func() { findings[i] = checkBroker(ctx, one) })
	}
	dialling.Wait()
	return findings
}

func checkBroker(ctx context.Context, options broker.Options) Finding {
	const timeout = 30 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer in %v", timeout))
	defer cancel()
	// Under the node's own id, this would end the node's connection.
	conn, err := mqtt.Dial(ctx, options, mqtt.Client{ID: "hutch-doctor-" + rand.Text()[:8]})
	if err != nil {
		return found(Warning, "broker-unreachable", "%v", err).
			remedy("Check the network, and the broker's address, certificate and password. Meanwhile the node keeps enforcing, and keeps what it has to send.")
	}
	conn.Close()
	if address, _ := broker.ParseURL(conn.URL); inClear(address) {
		return found(Note, "broker-no-tls", "%s lets this node in, but the network can read its password and messages", conn.URL).
			remedy("Give the broker a certificate, and use mqtts:// or wss://.")
	}
	return found(OK, "broker-ok", "%s lets this node in", conn.URL)
}

func inClear(address *url.URL) bool {
	ip, _ := netip.ParseAddr(address.Hostname())
	return (address.Scheme == "mqtt" || address.Scheme == "ws") && !ip.IsLoopback() && address.Hostname() != "localhost"
}
