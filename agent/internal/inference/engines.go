package inference

import (
	"slices"
	"sync"

	"github.com/hutch/hutch/accel"
)

// pruneEngines removes what TensorRT has built for models that have gone. While a model cannot be read, any engine may be its own.
func (s *Models) pruneEngines() {
	digests := sync.OnceValues(func() (all []string, err error) {
		cfg, err := s.Config.Current()
		if err != nil {
			return nil, err
		}
		for _, name := range s.registry.Names(cfg.Models) {
			m, err := s.registry.Get(cfg.Models, name)
			if err != nil {
				return nil, err
			}
			all = append(all, m.Digest)
		}
		return all, nil
	})
	accel.PruneEngines(s.engines, func(digest string) bool {
		all, err := digests()
		return err != nil || slices.Contains(all, digest)
	})
}
