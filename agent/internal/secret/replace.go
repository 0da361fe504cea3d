package secret

import "github.com/hutch/hutch/internal/api"

// Replace stores normalized secrets, with no hosts but their own: all of them, or none.
func (s *Store) Replace(secrets []api.Secret) error {
	if len(secrets) == 0 {
		return nil
	}
	return s.change(func(all map[string]api.Secret) error {
		for _, secret := range secrets {
			all[secret.Name] = secret
			if secret.Absent() {
				delete(all, secret.Name)
			}
		}
		return nil
	})
}

// Replaced returns what would undo a Replace with these.
func (s *Store) Replaced(secrets []api.Secret) (before []api.Secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range secrets {
		old := s.stored[secret.Name]
		old.Name = secret.Name
		before = append(before, old)
	}
	return before
}
