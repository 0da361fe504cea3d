package inference

import (
	"context"
	"fmt"

	"github.com/hutch/hutch/accel/model"
	"github.com/hutch/hutch/internal/integrity"
)

// WithDigest returns the models whose file has a digest.
func (s *Models) WithDigest(digest string) (found []*model.Model) {
	declared := s.Config.OrDefault().Models
	for _, name := range s.registry.Names(declared) {
		if m, err := s.registry.Get(declared, name); err == nil && m.Digest == digest {
			found = append(found, m)
		}
	}
	return found
}

// MaxSize is the size of the largest model that Add takes.
func (s *Models) MaxSize() int64 { return s.options(s.Config.OrDefault()).Memory }

// Added returns nil unless the name has a record that can be read.
func (s *Models) Added(name string) *model.Model {
	m, _ := s.registry.Get(nil, name)
	return m
}

// HasFile reports whether the file of an added model is there, sound or not.
func (s *Models) HasFile(digest string) bool { return s.registry.HasFile(digest) }

// DamageFound gets a value when a model's file has turned out to be damaged. It is for one receiver.
func (s *Models) DamageFound() <-chan struct{} { return s.registry.DamageFound() }

// Problem says why a model cannot be used, as far as is known. For damage it matches integrity.ErrDamaged.
func (s *Models) Problem(name string) error {
	m, err := s.registry.Peek(s.Config.OrDefault().Models, name)
	if m != nil {
		err = m.Damage()
	}
	if err != nil {
		return fmt.Errorf("model %s: %w", name, err)
	}
	return nil
}

// Recheck looks for damage in each model's file. Problem tells of what it finds.
func (s *Models) Recheck(ctx context.Context) {
	s.pruneEngines() // for models that have changed or gone in hutch.yaml
	for _, name := range s.Names() {
		if m, _ := s.registry.Peek(s.Config.OrDefault().Models, name); m != nil && ctx.Err() == nil {
			_ = m.Recheck(ctx, integrity.Routine)
		}
	}
}
