package config

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/grant"
	"github.com/hutch/hutch/internal/text"
	"github.com/hutch/hutch/internal/units"
	"github.com/hutch/hutch/internal/yamlfile"
)

// Secret is a secret that renews itself, from exactly one source.
type Secret struct {
	Command    string      `json:"command,omitempty"`
	File       string      `json:"file,omitempty"`       // absolute once loaded
	Credential string      `json:"credential,omitempty"` // a name under $CREDENTIALS_DIRECTORY
	OAuth2     *api.OAuth2 `json:"oauth2,omitempty" yamlfile:"nonzero"`

	Refresh units.Duration `json:"refresh,omitempty" yamlfile:"nonzero"`
	Hosts   []string       `json:"hosts,omitempty"` // never empty once loaded
	Header  string         `json:"header,omitempty"`
	Basic   string         `json:"basic,omitempty"` // the user whose password it is
	AWS     bool           `json:"aws,omitempty"`   // the value is KEY_ID:SECRET[:SESSION_TOKEN]
}

func (s *Secret) normalize(name, dir string) (err error) {
	if s.Hosts == nil {
		s.Hosts = grant.SecretHosts(name)
	}
	switch first := cmp.Or(s.Command, s.File, s.Credential); {
	case (first == "") == (s.OAuth2 == nil) || first != s.Command+s.File+s.Credential:
		return errors.New("it needs exactly one of command, file, credential and oauth2 (store a fixed value with hutch secret set)")
	case s.AWS && (s.OAuth2 != nil || s.Header != "" || s.Basic != ""):
		return yamlfile.At(errors.New("an AWS key takes no oauth2, header or basic (remove them)"), "aws")
	case strings.Contains(s.Credential, "/") || s.Credential == "." || s.Credential == "..":
		return yamlfile.At(errors.New("credential is a name, not a path (use file for a path)"), "credential")
	case len(s.Hosts) == 0:
		return errors.New("it is bound to no host (add hosts: [api.example.com])")
	case s.Header != "" && s.Basic != "":
		return errors.New("it has both header and basic (keep one)")
	case strings.Contains(s.Basic, ":") || text.Line(s.Basic) != s.Basic:
		return yamlfile.At(errors.New("basic takes only the user's name (the secret is the password)"), "basic")
	}
	if s.OAuth2 != nil {
		if err := s.OAuth2.Check(); err != nil {
			return yamlfile.At(err, "oauth2")
		}
	}
	if s.Header != "" {
		if err := grant.CheckHeaderName(s.Header); err != nil {
			return yamlfile.At(err, "header")
		}
	}
	for i := range s.Hosts {
		if s.Hosts[i], err = canonicalHostPort(s.Hosts[i]); err != nil {
			return yamlfile.At(err, "hosts", i)
		}
	}
	resolveAll(dir, &s.File)
	s.Refresh = cmp.Or(s.Refresh, units.Duration(5*time.Minute))
	return nil
}
