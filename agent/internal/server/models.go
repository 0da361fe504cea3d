package server

import (
	"github.com/hutch/hutch/internal/api"
	"github.com/hutch/hutch/internal/config"
)

func modelRoutes() []route {
	return []route{
		{"GET /v1/models", anyRole, (*call).listModels},
		{"PUT /v1/models/{name}", roleAdmin, (*call).addModel},
		{"DELETE /v1/models/{name}", roleAdmin, (*call).removeModel},
		{"POST /v1/models/{name}/run", roleAdmin, (*call).runModel},
	}
}

func (c *call) listModels() (any, error) {
	return c.configured(func(*config.Config) (any, error) {
		models := []api.Model{}
		for _, name := range c.Node.Models() {
			described, err := c.Node.Model(name)
			if err != nil {
				described = api.Model{Name: name, Problem: err.Error()}
			}
			models = append(models, described)
		}
		return models, nil
	})
}

func (c *call) addModel() (any, error) {
	var given api.NewModel
	if err := c.decode(&given, api.MaxNewModel); err != nil {
		return nil, err
	}
	content, stored := c.Node.Store(c.body)
	defer stored()
	return c.Node.AddModel(c.ctx(), c.Principal, c.r.PathValue("name"), given, content)
}

func (c *call) removeModel() (any, error) {
	name := c.r.PathValue("name")
	return c.change(func() error { return c.Node.RemoveModel(name) }, "remove model %s", name)
}

func (c *call) runModel() (any, error) {
	return c.Node.RunModel(c.ctx(), c.Principal, c.r.PathValue("name"), c.body)
}
