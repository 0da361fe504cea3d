package secret

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

// rotatedToken has taken the place of the refresh token that a secret holds. It counts only while the
// secret has the same value, so a new one from the owner wins, and the old one deployed again does not.
type rotatedToken struct {
	Replaces string          `json:"replaces"` // the SHA-256 of that value
	Value    api.SecretValue `json:"value"`
}

func (r rotatedToken) replaces(value api.SecretValue) bool { return r.Replaces == digestOf(value) }

func digestOf(value api.SecretValue) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(value))) }

func (s *Store) latestRefreshToken(l login) api.SecretValue {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, rotated := range s.rotated[l.RefreshToken] {
		if rotated.replaces(l.refreshToken) {
			return rotated.Value
		}
	}
	return l.refreshToken
}

// rotate holds at once, since the old token is spent. saveRotated stores it.
// The token of the secret's previous value is kept too, since a config on trial may go back to that.
func (s *Store) rotate(l login, next api.SecretValue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.erased {
		return
	}
	others := slices.DeleteFunc(s.rotated[l.RefreshToken], func(r rotatedToken) bool { return r.replaces(l.refreshToken) })
	s.rotated[l.RefreshToken] = append([]rotatedToken{{digestOf(l.refreshToken), next}}, others[:min(len(others), 1)]...)
	s.unsaved = true
}

// DropSpareTokens forgets the rotated tokens of values that are gone. It is for when no config is on trial.
func (s *Store) DropSpareTokens(cfg *config.Config) error {
	s.mu.Lock()
	for name := range s.rotated {
		if _, isSourced := cfg.Secrets[name]; !isSourced {
			s.keepRotated(name, s.stored[name].Value)
		}
	}
	s.mu.Unlock()
	return s.saveRotated()
}

// keepRotated forgets a secret's rotated tokens but that of one value. It is called with mu held.
func (s *Store) keepRotated(name string, value api.SecretValue) {
	kept := slices.DeleteFunc(s.rotated[name], func(r rotatedToken) bool { return !r.replaces(value) })
	s.unsaved = s.unsaved || len(kept) < len(s.rotated[name])
	s.rotated[name] = kept
	if len(kept) == 0 {
		delete(s.rotated, name)
	}
}

func (s *Store) saveRotated() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.unsaved {
		return nil
	}
	return s.save(s.stored)
}
