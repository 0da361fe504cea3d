package api

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
)

// MaxSecret bounds a secret's value, in bytes.
const MaxSecret = 64 << 10

// SecretValue is a secret's text. It is kept in JSON, and does not print.
type SecretValue string

// Format implements fmt.Formatter.
func (SecretValue) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("[secret]")) }

// CleanSecret drops what editors and shells put around a value.
func CleanSecret(raw []byte) SecretValue { return SecretValue(strings.TrimSpace(text.Decode(raw))) }

// Secret is a value, a client certificate, an AWS key or a way to get a token, and the hosts that may get it.
type Secret struct {
	Name        string      `json:"name"`
	Value       SecretValue `json:"value,omitempty"`
	Certificate SecretValue `json:"certificate,omitempty"` // PEM, with its key
	AWS         *AWSKey     `json:"aws,omitempty"`
	OAuth2      *OAuth2     `json:"oauth2,omitempty"`
	Hosts       []Binding   `json:"hosts"`
	// Related are other values that give the same access. They are never sent, and are blanked as Value is.
	Related []SecretValue `json:"-"`
}

// ValueIsAWSKey turns the value into an AWS key, or says why it is none.
func (s *Secret) ValueIsAWSKey() (err error) {
	if s.AWS, err = ParseAWSKey(s.Value); err != nil {
		return fmt.Errorf("secret %s: %w", s.Name, err)
	}
	s.Value = ""
	return nil
}

func (s Secret) isEmpty() bool {
	return s.Value == "" && s.Certificate == "" && s.AWS == nil && s.OAuth2 == nil
}

// checkKind checks an AWS key or an OAuth2 secret.
func (s *Secret) checkKind() error {
	hasForm := slices.ContainsFunc(s.Hosts, func(b Binding) bool { return b.Header != "" || b.Basic != "" })
	switch {
	case s.AWS == nil && s.OAuth2 == nil:
		return nil
	case s.Value != "" || s.Certificate != "" || s.AWS != nil && s.OAuth2 != nil:
		return errors.New("it is of two kinds (give one of a value, an AWS key and oauth2)")
	case s.OAuth2 != nil:
		return s.OAuth2.Check()
	case hasForm:
		return errors.New("an AWS key signs, and is sent in no header (remove header and basic)")
	}
	return s.AWS.check()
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
	if isAWSJSON(s.Value) {
		if err := s.ValueIsAWSKey(); err != nil {
			return err
		}
	}
	if err := s.checkKind(); err != nil {
		return fmt.Errorf("secret %s: %w", s.Name, err)
	}
	switch {
	case s.isEmpty():
		return fmt.Errorf("secret %s is empty", s.Name)
	case len(s.Value)+len(s.Certificate) > MaxSecret:
		return fmt.Errorf("secret %s is larger than %d bytes", s.Name, MaxSecret)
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
		if err := s.Hosts[i].Normalize(); err != nil {
			return fmt.Errorf("secret %s: %w", s.Name, err)
		}
	}
	return nil
}

// Normalize checks the binding, and gives its host the canonical name and the usual form.
func (b *Binding) Normalize() error {
	host, port, err := grant.SplitHost(b.Host)
	if err != nil {
		return err
	}
	b.Host = grant.JoinHost(host, port)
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

// BindingFor returns how a host takes the secret, if it is bound to that host.
func (s Secret) BindingFor(host string, port int) (Binding, bool) {
	for _, key := range []string{grant.JoinHost(host, port), host} {
		if at := slices.IndexFunc(s.Hosts, func(b Binding) bool { return b.Host == key }); at >= 0 {
			return s.Hosts[at], true
		}
	}
	return Binding{}, false
}

// Absent reports whether s has nothing but a name. In a replacement, that means a removal.
func (s Secret) Absent() bool { return s.isEmpty() && len(s.Hosts) == 0 }

// ReadSecretFile returns the value in a file.
func ReadSecretFile(path string) (SecretValue, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, MaxSecret+1))
	if len(raw) > MaxSecret {
		return "", fmt.Errorf("%s is larger than %d bytes", path, MaxSecret)
	}
	return CleanSecret(raw), err
}
