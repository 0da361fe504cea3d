package secret

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/durable"
	"github.com/hutch/hutch/internal/store"
)

// Store has the stored secrets, those that hutch.yaml says how to get, and those lent to one task.
// Stored ones are in a file of their own: a database would keep old values in its free pages.
type Store struct {
	file    durable.JSONFile
	sourced sourceCache
	tokens  sync.Map // an OAuth2 secret's name: *accessToken
	// refreshing has a *sync.Mutex for the name of each refresh token. Several secrets may share one, and a server revokes one that it sees twice.
	refreshing sync.Map

	mu      sync.Mutex
	stored  map[string]api.Secret
	lent    map[string]map[string]api.Secret // by task and name; never written to disk
	rotated map[string][]rotatedToken        // by the name of the secret whose value each replaces
	unsaved bool                             // the file lacks one of those
	erased  bool                             // nothing has been stored since Erase, so a token that is on its way is dropped
}

// fileContent is what secrets.json holds.
type fileContent struct {
	Secrets map[string]api.Secret     `json:"secrets"`
	Rotated map[string][]rotatedToken `json:"rotated,omitempty"`
}

// Open reads the secrets at path, if there are any.
func Open(path string) (*Store, error) {
	file := durable.JSONFile{Path: path, Format: 1, Spare: true}
	content := fileContent{map[string]api.Secret{}, map[string][]rotatedToken{}}
	switch err := file.Load(&content); {
	case errors.Is(err, durable.ErrBadJSON), err == nil && (content.Secrets == nil || content.Rotated == nil):
		return nil, fmt.Errorf("%s is damaged: move it aside and set the secrets again", path)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	return &Store{file: file, stored: content.Secrets, rotated: content.Rotated, lent: map[string]map[string]api.Secret{}}, nil
}

// Set stores a normalized secret. Hosts that an earlier Set bound stay bound.
func (s *Store) Set(secret api.Secret) error {
	return s.change(func(all map[string]api.Secret) error {
		for _, old := range all[secret.Name].Hosts {
			if !slices.ContainsFunc(secret.Hosts, func(b api.Binding) bool { return b.Host == old.Host }) {
				secret.Hosts = append(secret.Hosts, old)
			}
		}
		all[secret.Name] = secret
		s.keepRotated(secret.Name, secret.Value)
		return nil
	})
}

// Remove forgets a stored secret.
func (s *Store) Remove(name string) error {
	return s.change(func(all map[string]api.Secret) error {
		if _, ok := all[name]; !ok {
			return fmt.Errorf("stored secret %s: %w", name, store.ErrNotFound)
		}
		delete(all, name)
		delete(s.rotated, name)
		return nil
	})
}

func (s *Store) change(edit func(map[string]api.Secret) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := maps.Clone(s.stored)
	if err := edit(next); err != nil {
		return err
	}
	return s.save(next)
}

// save is called with mu held.
func (s *Store) save(stored map[string]api.Secret) error {
	if err := s.file.Save(fileContent{stored, s.rotated}); err != nil {
		return err
	}
	s.stored, s.unsaved, s.erased = stored, false, false
	return nil
}

// Listed is a secret without its value.
type Listed struct {
	Name   string        `json:"name"`
	Source string        `json:"source"`        // stored, certificate, command, file, credential or oauth2
	AWS    bool          `json:"aws,omitempty"` // it is known to be an AWS key
	Hosts  []api.Binding `json:"hosts"`
}

// List returns the secrets that any task can be granted, by name.
func (s *Store) List(cfg *config.Config) []Listed {
	listed := []Listed{}
	for name, source := range cfg.Secrets {
		hosts := bindings(source)
		for i := range hosts {
			_ = hosts[i].Normalize() // a faulty one is listed as written, and refused when it is used
		}
		listed = append(listed, Listed{name, sourceKind(source), source.AWS, hosts})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, secret := range s.stored {
		if _, shadowed := cfg.Secrets[name]; shadowed {
			continue
		}
		source := "stored"
		if secret.Certificate != "" {
			source = "certificate"
		} else if secret.OAuth2 != nil {
			source = "oauth2"
		}
		listed = append(listed, Listed{name, source, secret.AWS != nil, secret.Hosts})
	}
	slices.SortFunc(listed, func(a, b Listed) int { return strings.Compare(a.Name, b.Name) })
	return listed
}

var errNoSecret = errors.New("there is no secret")

// Get returns a secret that any task can be granted. One for OAuth2 has no value until it has been through Token.
func (s *Store) Get(ctx context.Context, cfg *config.Config, name string) (api.Secret, error) {
	if source, ok := cfg.Secrets[name]; ok {
		return s.sourced.get(ctx, name, source)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	secret, ok := s.stored[name]
	if !ok {
		return secret, fmt.Errorf("%w %s (hutch secret set %[2]s --host HOST)", errNoSecret, name)
	}
	return secret, nil
}

// Expire makes the next Get ask a renewing secret's source again.
func (s *Store) Expire(name string) {
	s.sourced.expire(name)
	if token, ok := s.tokens.Load(name); ok {
		token.(*accessToken).expire()
	}
}

// BoundTo lists the secrets that may go to a host.
func (s *Store) BoundTo(cfg *config.Config, host string, port int) []Listed {
	return slices.DeleteFunc(s.List(cfg), func(listed Listed) bool {
		_, bound := api.Secret{Hosts: listed.Hosts}.BindingFor(host, port)
		return !bound
	})
}

// Lend keeps a normalized secret in memory, for one task.
func (s *Store) Lend(task string, secret api.Secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lent[task] == nil {
		s.lent[task] = map[string]api.Secret{}
	}
	s.lent[task][secret.Name] = secret
}

// Lent returns what Lend was given.
func (s *Store) Lent(task, name string) (api.Secret, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	secret, ok := s.lent[task][name]
	if !ok {
		return secret, fmt.Errorf("secret %s was given for one run and is no longer held (give it again: hutch secret lend %s %[1]s@HOST)", name, task)
	}
	return secret, nil
}

// KeepLent forgets the lent secrets of every task but these.
func (s *Store) KeepLent(tasks map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.lent, func(task string, _ map[string]api.Secret) bool { return !tasks[task] })
}

// Lending reports whether any secret is held in memory alone.
func (s *Store) Lending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lent) > 0 || s.unsaved
}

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

// Replaced returns the secrets that Replace would overwrite. Passing them to Replace undoes it.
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
			_, _ = s.sourced.get(context.Background(), name, source) // reads the file again; if that fails, the last value is used
		}
		entry := s.sourced.entry(name)
		entry.mu.Lock()
		add(entry.secret)
		entry.mu.Unlock()
	}
	for _, entry := range s.tokens.Range {
		token := entry.(*accessToken)
		token.mu.Lock()
		add(api.Secret{Value: token.value, Related: []api.SecretValue{token.previous}})
		token.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tokens := range s.rotated {
		for _, rotated := range tokens {
			add(api.Secret{Value: rotated.Value})
		}
	}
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
