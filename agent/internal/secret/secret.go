// Package secret holds credentials on the host, sets them on requests and blanks them in replies.
package secret

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hutch/hutch/agent/internal/grant"
)

// Dummy is all that a guest gets in a secret's variable, so that SDKs start.
const Dummy = "hutch-holds-this-secret"

// MaxSize bounds a secret's value, in bytes.
const MaxSize = 64 << 10

// Value is a secret's text. It is kept in JSON, and does not print.
type Value string

// Format implements fmt.Formatter.
func (Value) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("[secret]")) }

// Clean drops what editors and shells put around a value.
func Clean(raw []byte) Value {
	return Value(strings.TrimSpace(strings.TrimPrefix(string(raw), "\ufeff")))
}

// Secret is a value or a client certificate, and the hosts that may get it.
type Secret struct {
	Name        string    `json:"name"`
	Value       Value     `json:"value,omitempty"`
	Certificate Value     `json:"certificate,omitempty"` // PEM, with its key
	Hosts       []Binding `json:"hosts"`
}

// Binding is how one host takes a secret. With neither form it is a bearer token.
type Binding struct {
	Host   string `json:"host"` // a name, or name:port
	Header string `json:"header,omitempty"`
	Basic  string `json:"basic,omitempty"` // the user whose password it is
}

// Normalize checks the secret, and gives its hosts their canonical names and usual forms.
func (s *Secret) Normalize() error {
	if err := grant.CheckSecretName(s.Name); err != nil {
		return err
	}
	switch {
	case s.Value == "" && s.Certificate == "":
		return fmt.Errorf("secret %s is empty", s.Name)
	case len(s.Value)+len(s.Certificate) > MaxSize:
		return fmt.Errorf("secret %s is larger than %d bytes", s.Name, MaxSize)
	case strings.ContainsFunc(string(s.Value), unicode.IsControl):
		return fmt.Errorf("secret %s has a line break or control character, which no header can carry", s.Name)
	case len(s.Hosts) == 0:
		return fmt.Errorf("secret %s needs a host: give --host", s.Name)
	}
	if s.Certificate != "" {
		if _, err := tls.X509KeyPair([]byte(s.Certificate), []byte(s.Certificate)); err != nil {
			return fmt.Errorf("secret %s is not a PEM certificate with its key: %w", s.Name, err)
		}
	}
	for i := range s.Hosts {
		if err := s.Hosts[i].normalize(); err != nil {
			return fmt.Errorf("secret %s: %w", s.Name, err)
		}
	}
	return nil
}

func (b *Binding) normalize() error {
	host, port, err := grant.SplitHost(b.Host)
	if err != nil {
		return err
	}
	b.Host = hostKey(host, port)
	switch {
	case b.Header != "" && b.Basic != "":
		return errors.New("give a header or a basic user, not both")
	case strings.Contains(b.Basic, ":"):
		return errors.New("basic takes the user alone; the secret is the password")
	case b.Header != "":
		return grant.CheckHeaderName(b.Header)
	case b.Basic == "":
		b.Header, b.Basic, _ = grant.SecretForm(host)
	}
	return nil
}

func hostKey(host string, port int) string {
	if port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// For returns the secret as one host takes it.
func (s Secret) For(host string, port int) (*Credential, error) {
	for _, key := range []string{hostKey(host, port), host} {
		if at := slices.IndexFunc(s.Hosts, func(b Binding) bool { return b.Host == key }); at >= 0 {
			return &Credential{Secret: s, form: s.Hosts[at]}, nil
		}
	}
	return nil, fmt.Errorf("secret %s is not bound to %s (hutch secret set %[1]s --host %[2]s)", s.Name, host)
}

// Credential is a secret on its way to one host.
type Credential struct {
	Secret
	form Binding
}

// Set puts the credential on a request, in place of any that the guest chose:
// those could send the task's data to another account on the same host.
func (c *Credential) Set(header http.Header) {
	for _, name := range []string{"Authorization", "Cookie", "X-Api-Key", "Api-Key", "Private-Token"} {
		header.Del(name)
	}
	switch {
	case c.Value == "":
	case c.form.Header != "":
		header.Set(c.form.Header, string(c.Value))
	case c.form.Basic != "":
		header.Set("Authorization", "Basic "+c.basic())
	default:
		header.Set("Authorization", "Bearer "+string(c.Value))
	}
}

func (c *Credential) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(c.form.Basic + ":" + string(c.Value)))
}
