package secret

import (
	"errors"
	"path/filepath"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/durable"
)

// Erase forgets every value: stored, lent, renewed and rotated. It removes the file rather than write an empty one, so it works on a full disk.
func (s *Store) Erase() error {
	s.sourced.entries.Clear()
	s.tokens.Clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored, s.lent = map[string]api.Secret{}, map[string]map[string]api.Secret{}
	s.rotated, s.unsaved, s.erased = map[string][]rotatedToken{}, false, true
	return errors.Join(s.file.Remove(), durable.Sync(filepath.Dir(s.file.Path)))
}
