package secret

import (
	"context"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

// Blanker looks for every secret that the node knows: stored, lent to any task, in a file, or last given by a command.
// It runs no command.
func (s *Store) Blanker(cfg *config.Config) (b Blanker) {
	add := func(secret api.Secret) {
		b.Add(&Credential{Secret: api.Secret{Value: secret.Certificate}})
		b.Add(&Credential{Secret: secret})
		for _, binding := range secret.Hosts {
			if binding.Basic != "" {
				b.Add(&Credential{Secret: secret, form: binding})
			}
		}
	}
	for name, source := range cfg.Secrets {
		if source.Command == "" {
			_, _ = s.renewed.get(context.Background(), name, source) // else its last value is all that is known
		}
		entry := s.renewed.entry(name)
		entry.mu.Lock()
		add(entry.secret)
		entry.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range s.stored {
		add(secret)
	}
	for _, lent := range s.lent {
		for _, secret := range lent {
			add(secret)
		}
	}
	return b
}
