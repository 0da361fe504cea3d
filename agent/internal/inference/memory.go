package inference

import (
	"path"
	"slices"

	"github.com/hutch/hutch/accel"
	"github.com/hutch/hutch/internal/config"
	"github.com/hutch/hutch/internal/units"
)

// Use is one task's claim on the node's models.
type Use struct {
	Owner    string
	Patterns []string // of its infer grants
}

// LanguageMemory is what the language models take that some tasks may call. An owner's tasks share one server for a model.
func (s *Models) LanguageMemory(cfg *config.Config, uses ...Use) units.Size {
	return s.languageMemory(cfg, map[accel.Server]int64{}, uses)
}

// LanguageMemoryNow is LanguageMemory, with the servers that still run for other tasks.
func (s *Models) LanguageMemoryNow(cfg *config.Config, uses ...Use) units.Size {
	return s.languageMemory(cfg, s.engine.Servers(), uses)
}

func (s *Models) languageMemory(cfg *config.Config, servers map[accel.Server]int64, uses []Use) units.Size {
	var names []string
	if slices.ContainsFunc(uses, func(use Use) bool { return len(use.Patterns) > 0 }) {
		names = s.registry.Names(cfg.Models)
	}
	for _, name := range names {
		matches := func(pattern string) bool {
			fits, _ := path.Match(pattern, name)
			return fits
		}
		for _, use := range uses {
			if server := (accel.Server{Owner: use.Owner, Model: name}); servers[server] == 0 && slices.ContainsFunc(use.Patterns, matches) {
				servers[server] = s.registry.LanguageMemory(cfg.Models, name)
			}
		}
	}
	var total int64
	for _, memory := range servers {
		total += memory
	}
	// Past infer.memory, the models take turns.
	return min(units.Size(total+int64(units.MiB)-1)/units.MiB*units.MiB, cfg.Infer.WithDefaults(s.hostMemory).Memory)
}
