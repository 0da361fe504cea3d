package config

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/hutch/hutch/internal/broker"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Broker is an MQTT broker that tasks may be granted to publish on.
type Broker struct {
	URL       string `json:"url"` // once loaded, with its port
	User      string `json:"user,omitempty"`
	Secret    string `json:"secret,omitempty"`     // the name of its password, or of a client certificate
	CA        string `json:"ca,omitempty"`         // a PEM file, relative to hutch.yaml
	PlainMQTT bool   `json:"plain_mqtt,omitempty"` // the password may go without TLS

	// Set when loaded.
	Host  string `json:"-"`
	Port  int    `json:"-"`
	Roots string `json:"-"` // the certificates in CA, as PEM
}

// Broker returns the broker of that name.
func (c *Config) Broker(name string) (Broker, error) {
	b, ok := c.Brokers[name]
	if ok {
		return b, nil
	}
	remedy := "add it under brokers in hutch.yaml"
	if nearest := text.Nearest(name, sortedKeys(c.Brokers)); nearest != "" {
		remedy = "did you mean " + nearest + "?"
	}
	return b, fmt.Errorf("the node has no broker %s (%s)", clip(name), remedy)
}

func (b *Broker) normalize(_, dir string) error {
	if strings.Contains(b.URL, "@") {
		return yamlfile.At(errors.New("url has a user or password (give them as user and secret)"), "url")
	}
	address, err := broker.ParseURL(b.URL)
	if err == nil {
		b.URL = address.String()
		b.Host, b.Port, err = grant.SplitHost(address.Host)
	}
	if err != nil {
		return yamlfile.At(err, "url")
	}
	if err := grant.CheckSecretName(b.Secret); err != nil && b.Secret != "" {
		return yamlfile.At(err, "secret")
	}
	literal, _ := netip.ParseAddr(b.Host)
	withTLS, onNode := address.Scheme == "mqtts" || address.Scheme == "wss", literal.IsLoopback() || b.Host == "localhost"
	switch {
	case text.Line(b.User) != b.User:
		return yamlfile.At(errors.New("user is not one printable line"), "user")
	case withTLS && b.CA != "":
		roots, err := readCertificates(dir, b.CA, readFile)
		b.Roots = string(roots)
		return err
	case withTLS:
	case b.CA != "":
		return yamlfile.At(errors.New("ca means nothing without TLS (use mqtts://)"), "ca")
	case b.Secret != "" && b.User == "":
		return errors.New("MQTT takes no password without a user (add user)")
	case b.Secret != "" && !b.PlainMQTT && !onNode:
		return errors.New("its password is not sent without TLS (use mqtts://, or add plain_mqtt: true)")
	}
	return nil
}
