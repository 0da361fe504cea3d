package inference

import (
	"context"

	"github.com/hutch/hutch/internal/api"
)

// List describes every model. While hutch.yaml is broken, it has those that were added. Once ctx has ended, it checks no more files.
func (s *Models) List(ctx context.Context) []api.Model {
	listed := []api.Model{}
	for _, name := range s.Names() {
		listed = append(listed, s.describeAnyhow(ctx, name))
	}
	return listed
}

func (s *Models) describeAnyhow(ctx context.Context, name string) api.Model {
	if _, err := s.Config.Current(); err == nil && ctx.Err() == nil {
		described, err := s.Describe(name)
		if err != nil {
			return api.Model{Name: name, Problem: err.Error()}
		}
		return described
	}
	described := api.Model{Name: name}
	if m, _ := s.registry.Peek(s.Config.OrDefault().Models, name); m != nil {
		described = s.describeModel(m)
	}
	if err := s.Problem(name); err != nil {
		described.Problem = err.Error()
	}
	return described
}
